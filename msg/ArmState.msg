# The state in which the arm comes to rest if no further step is sent.
float64[4] tool    # the TCP's x, y and z in metres, and its yaw in radians
float64[] joints_rad
float64 gap_m      # between the fingers
bool closed        # the fingers were told to close
bool holding
float64 speed_m_s  # the present speed limit for a step
string refusal     # why the last step was refused or reversed
