<!-- The grasp service, beside a camera's driver and tf. It moves nothing: see docs/grasp-service.md. -->
<launch>
  <arg name="cell" default="$(dirname)/../config/grasp.yaml" description="A file with the workspace, the camera and the gripper"/>
  <!-- An argument that is not given takes its value from the settings file, and only then from the default here. -->
  <set_env name="ROS_RL_SETTINGS_FILE" value="$(var cell)"/>
  <let name="query" value="python3 -P -m ros_rl.nodes.launching.query"/>
  <arg name="mode" default="$(command '$(var query) setting run.mode train' warn)" description="train learns from the reported grasps; eval only logs them"/>
  <arg name="policy" default="$(command '$(var query) setting run.policy bundled' warn)" description="bundled, scratch, antipodal, a run folder or a checkpoint"/>
  <arg name="run" default="$(command '$(var query) setting run.folder runs/grasp-$(var mode)' warn)" description="The run folder; an existing run is resumed"/>
  <arg name="seed" default="$(command '$(var query) setting run.seed 0' warn)" description="Seeds the sampling of grasps, and new weights"/>

  <set_env name="OMP_NUM_THREADS" value="1"/>
  <set_env name="OPENBLAS_NUM_THREADS" value="1"/>
  <set_env name="OPENCV_FOR_THREADS_NUM" value="1"/>

  <!-- Each node reads the settings file itself, since ROS's own reader refuses nested lists and nulls. These win over it. -->
  <set_parameter name="task.name" value="clear"/>
  <set_parameter name="network.name" value="grasp"/>
  <set_parameter name="run.mode" value="$(var mode)"/>
  <set_parameter name="run.seed" value="$(var seed)"/>

  <!-- The keeper refuses a second launch of the claimed nodes, and every node ends with its launcher. -->
  <set_env name="ROS_RL_CLAIMS" value="grasp logger"/>
  <set_env name="ROS_RL_LAUNCHER_PIDS" value="$(command '$(var query) launchers' warn)"/>
  <node pkg="ros_rl" exec="keeper" output="screen" on_exit="shutdown"/>
  <node pkg="ros_rl" exec="grasp" output="screen" respawn="true" respawn_delay="2.0">
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="logger" output="screen" respawn="true" respawn_delay="2.0">
    <param name="run.folder" value="$(var run)" type="str"/>
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="trainer" output="screen" respawn="true" respawn_delay="2.0" if="$(equals $(var mode) train)">
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
</launch>
