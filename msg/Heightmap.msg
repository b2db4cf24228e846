# An orthographic top-down height image of the workspace. Arrays go row by row; row grows with y and column with x.
std_msgs/Header header  # the camera's stamp, and the workspace's frame
float64[6] bounds_m     # x min, x max, y min, y max, z min, z max
float64 resolution_m
uint32 rows
uint32 columns
float32[] height_m      # above z min, or above the background; NaN where unseen
uint8[] color           # RGB
float32[] background_m  # the empty table above z min; empty if none was subtracted
