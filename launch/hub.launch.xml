<!-- One logger and one trainer for the workcells that are launched with a name: see docs/scale.md. It moves no arm. -->
<launch>
  <arg name="config" default="$(dirname)/../config/sim.yaml" description="A settings or cell file for all other settings"/>
  <!-- An argument that is not given takes its value from the settings file, and only then from the default here. -->
  <set_env name="ROS_RL_SETTINGS_FILE" value="$(var config)"/>
  <let name="query" value="python3 -P -m ros_rl.nodes.launching.query"/>
  <arg name="sim" default="$(command '$(var query) setting safety.simulated false' warn)" description="If true, the hub of simulated workcells"/>
  <arg name="logger" default="true" description="If false, the logger runs on another host"/>
  <arg name="trainer" default="true" description="If false, the trainer runs on another host"/>
  <arg name="task" default="$(command '$(var query) setting task.name stack' warn)" description="stack, row, square, unstack, clear, or module:Class"/>
  <arg name="policy" default="$(command '$(var query) setting run.policy bundled' warn)" description="bundled, scratch, or a run folder or a checkpoint on the trainer's host"/>
  <let name="kind" value="$(if $(var sim) sim real)"/>
  <arg name="run" default="$(command '$(var query) setting run.folder runs/hub-$(var kind)-$(var task)' warn)" description="The run folder; an existing run is resumed"/>
  <arg name="seed" default="$(command '$(var query) setting run.seed 0' warn)" description="Seeds the weights and replay"/>
  <arg name="domain" default="77" description="In simulation: the workcells' DDS domain"/>
  <arg name="peer" default="127.0.0.1" description="In simulation: the address of the workcells' host, if this is another"/>

  <!-- Weights that were learned in simulation never reach a real arm this way. -->
  <set_env name="ROS_AUTOMATIC_DISCOVERY_RANGE" value="LOCALHOST" if="$(var sim)"/>
  <set_env name="ROS_STATIC_PEERS" value="$(var peer)" if="$(var sim)"/>
  <set_env name="ROS_DOMAIN_ID" value="$(var domain)" if="$(var sim)"/>
  <push_ros_namespace namespace="$(if $(var sim) /sim/hub /hub)"/>
  <set_remap from="/diagnostics" to="/sim/hub/diagnostics" if="$(var sim)"/>
  <set_env name="OMP_NUM_THREADS" value="1"/>
  <set_env name="OPENBLAS_NUM_THREADS" value="1"/>
  <set_env name="OPENCV_FOR_THREADS_NUM" value="1"/>

  <!-- Each node reads the settings file itself, since ROS's own reader refuses nested lists and nulls. These win over it. -->
  <set_parameter name="task.name" value="$(var task)"/>
  <set_parameter name="run.mode" value="train"/>
  <set_parameter name="run.seed" value="$(var seed)"/>

  <!-- The keeper refuses a second launch of the claimed nodes, and every node ends with its launcher. -->
  <let name="claims" value=""/>
  <let name="claims" value="logger" if="$(var logger)"/>
  <let name="claims" value="$(var claims) trainer" if="$(var trainer)"/>
  <set_env name="ROS_RL_CLAIMS" value="$(var claims)"/>
  <set_env name="ROS_RL_LAUNCHER_PIDS" value="$(command '$(var query) launchers' warn)"/>
  <node pkg="ros_rl" exec="keeper" output="screen" on_exit="shutdown"/>
  <node pkg="ros_rl" exec="logger" output="screen" respawn="true" respawn_delay="2.0" if="$(var logger)">
    <param name="run.folder" value="$(var run)" type="str"/>
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="trainer" output="screen" respawn="true" respawn_delay="2.0" if="$(var trainer)">
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
</launch>
