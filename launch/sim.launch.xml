<launch>
  <arg name="task" default="stack" description="stack, row, square, unstack, clear, or module:Class"/>
  <arg name="mode" default="train" description="train (explore and learn), eval (only act) or adapt (learn within a trial)"/>
  <arg name="policy" default="bundled" description="bundled, scratch, random, heuristic, a run folder or a checkpoint"/>
  <arg name="run" default="runs/$(var task)-$(var mode)" description="The run folder; an existing run is resumed"/>
  <arg name="seed" default="0" description="Seeds the scenes, the weights and exploration"/>
  <arg name="trials" default="0" description="End when the run holds this many trials; 0 for no limit"/>
  <arg name="actions" default="0" description="End when the run holds this many actions; 0 for no limit"/>
  <arg name="autostart" default="true" description="If false, wait for /sim/coordinator/start"/>
  <arg name="real_time" default="true" description="If false, simulate as fast as possible"/>
  <arg name="film" default="" description="A GIF file in which to film the first trial"/>
  <arg name="config" default="$(dirname)/../config/sim.yaml" description="A settings file for all else"/>
  <arg name="domain" default="77" description="The DDS domain; each simulation on a host needs its own"/>

  <!-- This host, a domain of its own and the namespace /sim: a simulation can never move a real arm. -->
  <set_env name="ROS_AUTOMATIC_DISCOVERY_RANGE" value="LOCALHOST"/>
  <set_env name="ROS_STATIC_PEERS" value=""/>
  <set_env name="ROS_DOMAIN_ID" value="$(var domain)"/>
  <push_ros_namespace namespace="/sim"/>
  <set_remap from="/clock" to="/sim/clock"/>
  <set_remap from="/tf" to="/sim/tf"/>
  <set_remap from="/tf_static" to="/sim/tf_static"/>
  <set_remap from="/diagnostics" to="/sim/diagnostics"/>

  <!-- Seven processes share the cores better than their thread pools would. -->
  <set_env name="OMP_NUM_THREADS" value="1"/>
  <set_env name="OPENBLAS_NUM_THREADS" value="1"/>
  <set_env name="OPENCV_FOR_THREADS_NUM" value="1"/>

  <set_parameters_from_file filename="$(var config)"/>
  <set_parameter name="task.name" value="$(var task)"/>
  <set_parameter name="run.mode" value="$(var mode)"/>
  <set_parameter name="run.seed" value="$(var seed)"/>
  <set_parameter name="run.trials" value="$(var trials)"/>
  <set_parameter name="run.actions" value="$(var actions)"/>
  <set_parameter name="run.autostart" value="$(var autostart)"/>
  <set_parameter name="sim.real_time" value="$(var real_time)"/>

  <node pkg="ros_rl" exec="simulator" output="screen" on_exit="shutdown">
    <param name="sim.film" value="$(var film)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="heightmap" output="screen" on_exit="shutdown"/>
  <node pkg="ros_rl" exec="affordance" output="screen" on_exit="shutdown">
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="executor" output="screen" on_exit="shutdown">
    <param name="use_sim_time" value="true"/>
  </node>
  <node pkg="ros_rl" exec="trainer" output="screen" on_exit="shutdown" unless="$(equals $(var mode) eval)">
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="logger" output="screen" on_exit="shutdown">
    <param name="run.folder" value="$(var run)" type="str"/>
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="coordinator" output="screen" on_exit="shutdown"/>
</launch>
