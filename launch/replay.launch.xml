<!-- Learns from bags and runs through the graph, at the trainer's own pace: see docs/bags.md. It starts no executor. -->
<launch>
  <arg name="config" default="$(dirname)/../config/sim.yaml" description="A settings or cell file for all other settings"/>
  <!-- An argument that is not given takes its value from the settings file, and only then from the default here. -->
  <set_env name="ROS_RL_SETTINGS_FILE" value="$(var config)"/>
  <let name="query" value="python3 -P -m ros_rl.nodes.launching.query"/>
  <arg name="bag" default="$(command '$(var query) setting source.paths' warn)" description="A bag, a run, or a folder of them"/>
  <arg name="task" default="$(command '$(var query) setting task.name stack' warn)" description="stack, row, square, unstack, clear, or module:Class"/>
  <arg name="policy" default="$(command '$(var query) setting run.policy scratch' warn)" description="bundled, scratch, a run folder or a checkpoint"/>
  <arg name="run" default="$(command '$(var query) setting run.folder runs/replay-$(var task)' warn)" description="The run folder; an existing run is resumed"/>
  <arg name="seed" default="$(command '$(var query) setting run.seed 0' warn)" description="Seeds the weights and replay"/>
  <arg name="rescore" default="$(command '$(var query) setting source.rescore false' warn)" description="If true, recompute each reward"/>
  <arg name="reproject" default="$(command '$(var query) setting source.reproject false' warn)" description="If true, project each heightmap again from the bag's frames"/>
  <arg name="record" default="false" description="If true, also write what is learned from as a bag, in the run's folder bags"/>
  <arg name="domain" default="78" description="The DDS domain; each replay on a host needs its own"/>

  <!-- This host, a domain of its own and the namespace /replay: no live robot hears any of it. -->
  <set_env name="ROS_AUTOMATIC_DISCOVERY_RANGE" value="LOCALHOST"/>
  <set_env name="ROS_STATIC_PEERS" value=""/>
  <set_env name="ROS_DOMAIN_ID" value="$(var domain)"/>
  <push_ros_namespace namespace="/replay"/>
  <set_remap from="/diagnostics" to="/replay/diagnostics"/>
  <set_env name="OMP_NUM_THREADS" value="1"/>
  <set_env name="OPENBLAS_NUM_THREADS" value="1"/>
  <set_env name="OPENCV_FOR_THREADS_NUM" value="1"/>

  <!-- Each node reads the settings file itself, since ROS's own reader refuses nested lists and nulls. These win over it. -->
  <set_parameter name="task.name" value="$(var task)"/>
  <set_parameter name="run.mode" value="train"/>
  <set_parameter name="run.seed" value="$(var seed)"/>
  <set_parameter name="source.rescore" value="$(var rescore)"/>
  <set_parameter name="source.reproject" value="$(var reproject)"/>

  <!-- The keeper refuses a second launch of the claimed nodes, and every node ends with its launcher. -->
  <set_env name="ROS_RL_CLAIMS" value="logger"/>
  <set_env name="ROS_RL_LAUNCHER_PIDS" value="$(command '$(var query) launchers' warn)"/>
  <node pkg="ros_rl" exec="keeper" output="screen" on_exit="shutdown"/>
  <node pkg="ros_rl" exec="logger" output="screen" respawn="true" respawn_delay="2.0">
    <param name="run.folder" value="$(var run)" type="str"/>
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="trainer" output="screen" respawn="true" respawn_delay="2.0">
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="recorder" output="screen" respawn="true" respawn_delay="2.0" if="$(var record)">
    <param name="run.folder" value="$(var run)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="player" output="screen" respawn="true" respawn_delay="2.0">
    <param name="source.paths" value="$(var bag)" type="str"/>
  </node>
</launch>
