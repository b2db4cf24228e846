# The task's reward and evaluation of one action.
float64 reward
float64 progress  # after the action, from 0 to 1
bool succeeded
bool changed
bool setback      # progress was undone
bool finished     # nothing is left to do; after a setback, nothing can be done
