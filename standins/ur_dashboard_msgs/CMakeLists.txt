cmake_minimum_required(VERSION 3.20)
project(ur_dashboard_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/RobotMode.msg
  msg/SafetyMode.msg
)
ament_package()
