"""The simulated workcell, in MuJoCo.

`world` steps the physics of the model that `model` builds. `devices` and `camera` put an arm, a gripper and RGB-D
cameras on it, behind the same protocols as the real ones. `scenes` resets the table and checks a trial's outcome.
Positions are in the robot's base frame unless a name says otherwise.
"""
