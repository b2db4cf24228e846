<!-- Any arm with a ros2_control trajectory controller, beside its driver, its gripper's and the camera's: see docs/add-your-robot.md. -->
<launch>
  <arg name="cell" default="cell.yaml" description="The cell file, from `ros-rl init` or from config/"/>
  <!-- An argument that is not given takes its value from the settings file, and only then from the default here. -->
  <set_env name="ROS_RL_SETTINGS_FILE" value="$(var cell)"/>
  <set_env name="ROS_RL_ROBOTS" value="urdf ur5 ur5e"/>
  <let name="query" value="python3 -P -m ros_rl.nodes.launching.query"/>
  <arg name="sim" default="$(command '$(var query) setting safety.simulated false' warn)" description="If true, the simulator replaces the drivers"/>
  <arg name="autostart" default="$(command '$(var query) setting run.autostart $(var sim)' warn)" description="In simulation: if false, wait to be enabled and started, as a real arm always does"/>
  <let name="self_enable" value="$(var autostart)"/>
  <let name="self_enable" value="$(command '$(var query) setting safety.self_enable $(var self_enable)' warn)" if="$(var sim)"/>
  <let name="run_prefix" value="$(if $(var sim) arm-sim- arm-)"/>
  <include file="$(dirname)/nodes.launch.xml"/>
</launch>
