<!-- The nodes of every workcell. The launch files sim, arm, ur5 and baxter include it, having set the settings file, `sim`,
     `autostart`, `self_enable`, `run_prefix` and `query`. `setting NAME DEFAULT` gives the cell file's value of NAME, or
     DEFAULT if the file has none. -->
<launch>
  <arg name="language" default="false" description="If true, wait for language commands instead of running trials"/>
  <let name="default_skill" value="$(command '$(var query) setting skills.name none' warn)"/>
  <arg name="skill" default="$(if $(var language) none $(var default_skill))" description="Run trials of reach, push-to-goal, push-ahead, intercept, pick, bowl, fetch, search, pick-object or push-object instead; with any, wait for goals"/>
  <let name="no_skill" value="$(equals $(var skill) none)"/>
  <let name="trial_loop" value="$(if $(var language) false $(var no_skill))"/>
  <let name="default_task" value="$(if $(var language) shown stack)"/>
  <arg name="task" default="$(command '$(var query) setting task.name $(var default_task)' warn)" description="stack, row, square, unstack, clear, arrange, shown, or module:Class"/>
  <arg name="goal" default="$(command '$(var query) setting task.goal' warn)" description="For arrange: a heightmap file of the finished arrangement; in simulation also a scene file, or generated[:KIND]"/>
  <let name="default_mode" value="$(if $(var trial_loop) train eval)"/>
  <arg name="mode" default="$(command '$(var query) setting run.mode $(var default_mode)' warn)" description="train (explore and learn), eval (only act) or adapt (learn within a trial)"/>
  <let name="default_policy" value="$(if $(var language) shown bundled)"/>
  <arg name="policy" default="$(command '$(var query) setting run.policy $(var default_policy)' warn)" description="bundled, scratch, random, heuristic, antipodal, template, a run folder, a checkpoint, a file of demonstrations, or your own as module:Class"/>
  <arg name="network" default="$(command '$(var query) setting network.name equivariant' warn)" description="The architecture for policy:=scratch, or your own as module:Class"/>
  <arg name="name" default="none" description="With a name, the workcell lives in that namespace, and shares the logger and the trainer of hub.launch.xml"/>
  <let name="alone" value="$(equals $(var name) none)"/>
  <let name="subject" value="$(if $(var no_skill) $(var task) $(var skill))"/>
  <let name="run_prefix" value="$(var run_prefix)$(var name)-" unless="$(var alone)"/>
  <arg name="run" default="$(command '$(var query) setting run.folder runs/$(var run_prefix)$(var subject)-$(var mode)' warn)" description="The run folder; an existing run is resumed"/>
  <arg name="seed" default="$(command '$(var query) setting run.seed 0' warn)" description="Seeds the scenes, the weights and exploration"/>
  <arg name="trials" default="$(command '$(var query) setting run.trials 0' warn)" description="End when the run holds this many trials; 0 for no limit"/>
  <arg name="actions" default="$(command '$(var query) setting run.actions 0' warn)" description="End when the run holds this many actions; 0 for no limit"/>
  <let name="default_reset" value="$(if $(var sim) service arm)"/>
  <arg name="reset" default="$(command '$(var query) setting reset.by $(var default_reset)' warn)" description="Who resets the scene: service, arm or operator"/>
  <arg name="record" default="false" description="If true, also write a bag, in the run's folder bags"/>
  <arg name="foresight" default="$(command '$(var query) setting dynamics.surprise none' warn)" description="publish: forecasts, previews and prediction errors; pause: also pause on an alarm"/>
  <arg name="dry_run" default="$(command '$(var query) setting safety.dry_run false' warn)" description="If true, plan and check each action, but move nothing"/>
  <arg name="real_time" default="$(command '$(var query) setting sim.real_time true' warn)" description="In simulation: if false, go as fast as possible"/>
  <arg name="film" default="$(command '$(var query) setting sim.film' warn)" description="In simulation: a GIF file for a video of the first trial"/>
  <arg name="view" default="$(command '$(var query) setting sim.view false' warn)" description="In simulation: if true, serve a live 3D view to a browser on this machine"/>
  <arg name="domain" default="77" description="In simulation: the DDS domain; each on a host needs its own, or a name"/>

  <!-- This host, a domain of its own and the namespace /sim: a simulation can never move a real arm. -->
  <set_env name="ROS_AUTOMATIC_DISCOVERY_RANGE" value="LOCALHOST" if="$(var sim)"/>
  <set_env name="ROS_STATIC_PEERS" value="" if="$(var sim)"/>
  <!-- Having a peer makes a named workcell listen on every interface, for a hub's trainer on another host. -->
  <set_env name="ROS_STATIC_PEERS" value="127.0.0.1" unless="$(if $(var sim) $(var alone) true)"/>
  <set_env name="ROS_DOMAIN_ID" value="$(var domain)" if="$(var sim)"/>
  <let name="root" value="$(if $(var sim) /sim/ /)"/>
  <let name="namespace" value="/sim"/>
  <let name="namespace" value="$(var root)$(var name)" unless="$(var alone)"/>
  <let name="plain" value="$(if $(var sim) false $(var alone))"/>
  <push_ros_namespace namespace="$(var namespace)" unless="$(var plain)"/>
  <set_remap from="/clock" to="$(var namespace)/clock" if="$(var sim)"/>
  <set_remap from="/tf" to="$(var namespace)/tf" if="$(var sim)"/>
  <set_remap from="/tf_static" to="$(var namespace)/tf_static" if="$(var sim)"/>
  <set_remap from="/diagnostics" to="$(var namespace)/diagnostics" if="$(var sim)"/>

  <set_parameter name="run.cell" value="$(var name)" unless="$(var alone)"/>
  <set_remap from="logger/record" to="$(var root)hub/logger/record" unless="$(var alone)"/>
  <set_remap from="logger/describe" to="$(var root)hub/logger/describe" unless="$(var alone)"/>
  <set_remap from="logger/entries" to="$(var root)hub/logger/entries" unless="$(var alone)"/>
  <set_remap from="logger/settings" to="$(var root)hub/logger/settings" unless="$(var alone)"/>
  <set_remap from="trainer/weights" to="$(var root)hub/trainer/weights" unless="$(var alone)"/>
  <let name="evaluates" value="$(equals $(var mode) eval)"/>

  <!-- The processes share the cores better than their thread pools would. -->
  <set_env name="OMP_NUM_THREADS" value="1"/>
  <set_env name="OPENBLAS_NUM_THREADS" value="1"/>
  <set_env name="OPENCV_FOR_THREADS_NUM" value="1"/>

  <!-- Each node reads the settings file itself, since ROS's own reader refuses nested lists and nulls. These win over it. -->
  <set_parameter name="task.name" value="$(var task)"/>
  <set_parameter name="task.goal" value="$(var goal)"/>
  <set_parameter name="network.name" value="$(var network)"/>
  <set_parameter name="reset.by" value="$(var reset)"/>
  <set_parameter name="run.mode" value="$(var mode)"/>
  <set_parameter name="run.seed" value="$(var seed)"/>
  <set_parameter name="run.trials" value="$(var trials)"/>
  <set_parameter name="run.actions" value="$(var actions)"/>
  <set_parameter name="run.autostart" value="$(var autostart)"/>
  <set_parameter name="safety.simulated" value="$(var sim)"/>
  <set_parameter name="safety.self_enable" value="$(var self_enable)"/>
  <set_parameter name="safety.dry_run" value="$(if $(var dry_run) true false)"/>
  <!-- A run that has started by itself has no operator to confirm that a disturbance is over. -->
  <set_parameter name="safety.resume_s" value="$(command '$(var query) setting safety.resume_s 0.5' warn)" if="$(var autostart)"/>
  <set_parameter name="sim.real_time" value="$(var real_time)"/>
  <set_parameter name="sim.wrist_down" value="$(command '$(var query) setting sim.wrist_down true' warn)" if="$(equals $(var skill) search)"/>
  <let name="surprise" value="$(var foresight)"/>
  <let name="surprise" value="ignore" if="$(equals $(var foresight) none)"/>
  <let name="no_foresight" value="$(equals $(var surprise) ignore)"/>
  <set_parameter name="dynamics.surprise" value="$(var surprise)"/>
  <!-- A table with a ball on it never stays as it was seen. On a real workcell, only its own file may waive that check. -->
  <let name="intercepts" value="$(equals $(var skill) intercept)"/>
  <let name="simulated_ball" value="$(if $(var sim) $(var intercepts) false)"/>
  <set_parameter name="safety.look_again" value="$(command '$(var query) setting safety.look_again false' warn)" if="$(var simulated_ball)"/>
  <set_parameter name="sim.frame_rate_hz" value="$(command '$(var query) setting sim.frame_rate_hz 5.0' warn)" if="$(var simulated_ball)"/>
  <set_parameter name="sim.frame_rate_hz" value="$(command '$(var query) setting sim.frame_rate_hz 5.0' warn)" unless="$(var no_foresight)"/>

  <!-- The keeper refuses a second launch of the claimed nodes, and every node ends with its launcher. -->
  <set_env name="ROS_RL_CLAIMS" value="executor"/>
  <set_env name="ROS_RL_LAUNCHER_PIDS" value="$(command '$(var query) launchers' warn)"/>
  <!-- A node that is killed is restarted. One that ends by itself tells the keeper, with which the launch ends. -->
  <node pkg="ros_rl" exec="keeper" output="screen" on_exit="shutdown"/>
  <node pkg="ros_rl" exec="heightmap" output="screen" respawn="true" respawn_delay="2.0"/>
  <node pkg="ros_rl" exec="affordance" output="screen" respawn="true" respawn_delay="2.0" if="$(var trial_loop)">
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="executor" output="screen" respawn="true" respawn_delay="2.0">
    <param name="use_sim_time" value="$(var sim)"/>
  </node>
  <node pkg="ros_rl" exec="trainer" output="screen" respawn="true" respawn_delay="2.0" unless="$(if $(var alone) $(var evaluates) true)">
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="logger" output="screen" respawn="true" respawn_delay="2.0" if="$(if $(var alone) $(var no_skill) false)">
    <param name="run.folder" value="$(var run)" type="str"/>
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="foresight" output="screen" respawn="true" respawn_delay="2.0" unless="$(var no_foresight)"/>
  <node pkg="ros_rl" exec="recorder" output="screen" respawn="true" respawn_delay="2.0" if="$(var record)">
    <param name="run.folder" value="$(var run)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="coordinator" output="screen" respawn="true" respawn_delay="2.0" if="$(var trial_loop)"/>
  <node pkg="ros_rl" exec="commander" output="screen" respawn="true" respawn_delay="2.0" if="$(var language)"/>
  <node pkg="ros_rl" exec="skills" output="screen" respawn="true" respawn_delay="2.0" unless="$(var no_skill)">
    <param name="use_sim_time" value="$(var sim)"/>
    <param name="skills.name" value="$(var skill)" type="str"/>
    <param name="run.folder" value="$(var run)" type="str"/>
    <param name="run.policy" value="$(var policy)" type="str"/>
  </node>
  <node pkg="ros_rl" exec="simulator" output="screen" respawn="true" respawn_delay="2.0" if="$(var sim)">
    <param name="sim.film" value="$(var film)" type="str"/>
    <param name="sim.view" value="$(var view)"/>
  </node>
</launch>
