"""Arms from URDF and xacro files: their serial chain, collision geometry and kinematics."""
