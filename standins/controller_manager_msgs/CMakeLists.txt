cmake_minimum_required(VERSION 3.20)
project(controller_manager_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/ChainConnection.msg
  msg/ControllerState.msg
  srv/ListControllers.srv
)
ament_package()
