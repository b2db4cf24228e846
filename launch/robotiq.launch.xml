<!-- The driver of a Robotiq 2F-85, beside a UR's: see docs/ur5.md. It needs `ros2 launch` and ros2_robotiq_gripper. -->
<launch>
  <arg name="com_port" default="/dev/ttyUSB0" description="The gripper's serial port"/>
  <let name="controllers" value="$(dirname)/../config/robotiq_controllers.yaml"/>
  <let name="model" value="$(find-pkg-share robotiq_description)/urdf/robotiq_2f_85_gripper.urdf.xacro"/>

  <!-- The UR driver has a controller manager and a robot description of its own, so these get a namespace.
       This description puts the gripper at the origin, so its frames stay off the workcell's tf. -->
  <node pkg="robot_state_publisher" exec="robot_state_publisher" namespace="robotiq">
    <param name="robot_description" type="str"
           value="$(command 'xacro $(var model) use_fake_hardware:=false com_port:=$(var com_port)')"/>
    <remap from="/tf" to="/robotiq/tf"/>
    <remap from="/tf_static" to="/robotiq/tf_static"/>
  </node>
  <node pkg="controller_manager" exec="ros2_control_node" namespace="robotiq" output="screen" on_exit="shutdown">
    <param from="$(var controllers)"/>
  </node>

  <!-- The joint's state and the action are remapped to the names that ros_rl uses by default. A controller ignores
       its manager's remaps, so its spawner passes them. An action is remapped by its three services and two topics. -->
  <let name="own" value="/robotiq/robotiq_gripper_controller/gripper_cmd/_action"/>
  <let name="public" value="/robotiq_gripper_controller/gripper_cmd/_action"/>
  <let name="joint_remaps" value="-r joint_states:=/joint_states"/>
  <let name="action_remaps" value="-r $(var own)/send_goal:=$(var public)/send_goal
                                   -r $(var own)/cancel_goal:=$(var public)/cancel_goal
                                   -r $(var own)/get_result:=$(var public)/get_result
                                   -r $(var own)/feedback:=$(var public)/feedback
                                   -r $(var own)/status:=$(var public)/status"/>
  <node pkg="controller_manager" exec="spawner" namespace="robotiq" output="screen"
        args="robotiq_activation_controller -c /robotiq/controller_manager"/>
  <node pkg="controller_manager" exec="spawner" namespace="robotiq" output="screen"
        args="joint_state_broadcaster -c /robotiq/controller_manager --controller-ros-args $(var joint_remaps)"/>
  <node pkg="controller_manager" exec="spawner" namespace="robotiq" output="screen"
        args="robotiq_gripper_controller -c /robotiq/controller_manager --param-file $(var controllers)
              --controller-ros-args $(var action_remaps)"/>
</launch>
