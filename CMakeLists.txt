cmake_minimum_required(VERSION 3.20)

# As ros_rl/nodes/launching/distro.py. On these, `ros2 launch` could not even parse the launch files.
if("$ENV{ROS_DISTRO}" MATCHES "^(ardent|bouncy|crystal|dashing|eloquent|foxy|galactic|humble|iron)$")
  message(FATAL_ERROR "ROS_DISTRO is '$ENV{ROS_DISTRO}', but ros_rl needs ROS 2 Jazzy or later. Source Jazzy.")
endif()

project(ros_rl)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS msg/*.msg srv/*.srv action/*.action)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES geometry_msgs sensor_msgs std_msgs)

# rosidl has already declared a Python package of this name, so the sources are installed into it.
ament_get_python_install_dir(python_dir)
install(DIRECTORY ros_rl/ DESTINATION "${python_dir}/${PROJECT_NAME}" PATTERN __pycache__ EXCLUDE)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})

foreach(node affordance commander coordinator executor foresight grasp heightmap keeper logger player recorder simulator skills trainer)
  configure_file(resource/node.in "nodes/${node}" @ONLY)
  install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/nodes/${node}" DESTINATION lib/${PROJECT_NAME})
endforeach()
install(PROGRAMS resource/ros-rl DESTINATION bin)

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  # Run from the build folder, it imports the installed package. As for the nodes, `python3` is the active environment's.
  ament_add_pytest_test(installed test/test_installed.py
    PYTHON_EXECUTABLE python3
    WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
    ENV "ROS_RL_INSTALLED=${CMAKE_INSTALL_PREFIX}" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
    TIMEOUT 1800)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
