# The look-ahead planner's chosen action sequence, and its predictions after each action.
uint32[] choices   # each action as one number, in which its last factor counts fastest
float32[] rewards
float32[] endings  # the probability that the episode terminates there
float32 score
Signal[] expected  # the predicted parts of the observation
