# What the executor reports about an action.
bool grasped    # a grasp carried an object all the way home
bool holding    # the gripper has an object now
string refusal  # why the arm did not move, or stopped short
bool slipped    # the fingers closed on an object, and lost it on the way
