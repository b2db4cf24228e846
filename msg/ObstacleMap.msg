# An upper bound on whatever stands on and around the workspace, seen or not. Rows and columns are as in Heightmap.
float64[4] bounds_m        # x min, x max, y min, y max: the workspace with a margin
uint32 rows
uint32 columns
float32[] top_z_m          # 20 where no ray shows a bound; -20 outside the workspace, where nothing was detected
float64[<=2] open_top_m    # x and y of something tall whose top no camera sees, if there is any
