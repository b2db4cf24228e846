<!-- One of Baxter's arms, beside baxter_bridge and the camera's driver: see docs/baxter.md. -->
<launch>
  <arg name="cell" default="$(dirname)/../config/baxter.yaml" description="The cell file"/>
  <arg name="sim" default="false" description="If true, the simulator stands where the drivers do"/>
  <arg name="autostart" default="$(var sim)" description="In simulation: if false, wait to be enabled and started, as a real arm always does"/>
  <let name="self_enable" value="$(var autostart)"/>
  <let name="run_prefix" value="$(if $(var sim) baxter-sim- baxter-)"/>
  <include file="$(dirname)/nodes.launch.xml"/>
</launch>
