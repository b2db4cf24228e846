<!-- A UR5 or UR5e, beside its driver, its gripper's and the camera's: see docs/ur5.md. -->
<launch>
  <arg name="cell" default="$(dirname)/../config/ur5.yaml" description="The cell file"/>
  <arg name="sim" default="false" description="If true, the simulator stands where the drivers do"/>
  <arg name="autostart" default="$(var sim)" description="In simulation: if false, wait to be enabled and started, as a real arm always does"/>
  <let name="self_enable" value="$(var autostart)"/>
  <let name="run_prefix" value="$(if $(var sim) ur5-sim- ur5-)"/>
  <include file="$(dirname)/nodes.launch.xml"/>
</launch>
