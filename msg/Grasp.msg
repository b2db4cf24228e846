# A top-down grasp. The pose is that of the fingertips' midpoint: its z points down, and the jaws close along its x.
uint64 id                       # names this grasp in a report
geometry_msgs/PoseStamped pose  # in workspace.frame, with the stamp of the depth image
float64 width_m                 # the gap to open the fingers to; 0 for a suction cup
float64 score                   # the estimated chance of success
