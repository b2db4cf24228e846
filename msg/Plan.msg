# What the look-ahead planner means to do, and what it expects after each action.
uint32[] choices   # each action as one number, in which its last factor counts fastest
float32[] rewards
float32[] endings  # the chance that the episode ends there
float32 score
Signal[] expected  # the parts of the observation
