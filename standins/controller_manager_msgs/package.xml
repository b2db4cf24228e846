<?xml version="1.0"?>
<package format="3">
  <name>controller_manager_msgs</name>
  <version>0.0.0</version>
  <description>A stand-in for the few controller_manager_msgs types that ros_rl uses, for where the real package is absent.</description>
  <maintainer email="maintainers@ros-rl.invalid">ros_rl maintainers</maintainer>
  <license>Apache-2.0</license>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <exec_depend>rosidl_default_runtime</exec_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
