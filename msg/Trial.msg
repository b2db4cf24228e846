uint64 number
uint32 actions
string ending       # finished, ruined, setback, stalled, limit, no action or safety stop
Verdict seen        # by the camera and the gripper
Verdict[<=1] truth  # by scene/judge, where someone serves it
