# Whether a trial was completed, and how many objects left the workspace.
bool completed
uint32 lifted  # objects lifted out, when clearing; in a completed arrangement, those that had to be moved
uint32 lost    # objects that left the workspace in another way
