# The record of a finished trial.
uint64 number
uint32 actions
string ending       # finished, ruined (it can no longer be finished), setback, stalled, limit, no action, goal refused or safety stop
Verdict seen        # as measured by the camera and the gripper
Verdict[<=1] truth  # the ground truth, where scene/judge is served
