# The prediction error between the table and an action's predicted outcome.
float64 error_m  # the mean error of the heights, over the patch where that is worst
float64 x_m      # of that patch
float64 y_m
bool alarm       # the error is over the threshold
