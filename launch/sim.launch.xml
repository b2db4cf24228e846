<launch>
  <arg name="config" default="$(dirname)/../config/sim.yaml" description="A settings file for all other settings"/>
  <!-- An argument that is not given takes its value from the settings file, and only then from the default here. -->
  <set_env name="ROS_RL_SETTINGS_FILE" value="$(var config)"/>
  <set_env name="ROS_RL_ROBOTS" value=""/>
  <let name="query" value="python3 -P -m ros_rl.nodes.launching.query"/>
  <arg name="autostart" default="$(command '$(var query) setting run.autostart true' warn)" description="If false, wait for /sim/coordinator/start"/>
  <let name="sim" value="true"/>
  <let name="self_enable" value="$(command '$(var query) setting safety.self_enable true' warn)"/>
  <let name="run_prefix" value=""/>
  <include file="$(dirname)/nodes.launch.xml"/>
</launch>
