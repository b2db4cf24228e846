<launch>
  <arg name="config" default="$(dirname)/../config/sim.yaml" description="A settings file for all else"/>
  <arg name="autostart" default="true" description="If false, wait for /sim/coordinator/start"/>
  <let name="cell" value="$(var config)"/>
  <let name="sim" value="true"/>
  <let name="self_enable" value="true"/>
  <let name="run_prefix" value=""/>
  <include file="$(dirname)/nodes.launch.xml"/>
</launch>
