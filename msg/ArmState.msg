# Where the arm comes to rest if no step follows.
float64[4] tool    # the fingertips' x, y and z in metres, and their yaw
float64[] joints_rad
float64 gap_m
bool closed        # the fingers were told to close
bool holding
float64 speed_m_s  # the most that a step may have now
string refusal     # why the last step was not taken, or was taken back
