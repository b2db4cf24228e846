# A motion primitive at a point of the scene's surface, in the workspace's frame.
# A place with both an opening_m and a depth_m is a precise place, which docs/safety.md describes.
uint8 PUSH=0
uint8 GRASP=1
uint8 PLACE=2
uint8 primitive
float64 x_m
float64 y_m
float64 z_m      # of the surface; without a depth_m, the executor computes the TCP's height from the heightmap alone
float64 yaw_rad  # counter-clockwise from +x: a push runs along it, and the jaws close along it
float64 value    # the policy's Q-value for the action
float64 opening_m  # between the fingers as they descend; 0 for the primitive's own: open to grasp, closed to push
float64 depth_m    # of the fingertips below z_m, which the executor limits to what is safe; 0 for the primitive's own
