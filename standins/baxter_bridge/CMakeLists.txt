cmake_minimum_required(VERSION 3.20)
project(baxter_bridge)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  srv/Open.srv
)
ament_package()
