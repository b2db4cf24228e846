# The network's weights, as the trainer publishes them.
string run
uint64 number       # how many of the run's transitions they have learned from
uint8[] checkpoint  # the bytes of a checkpoint file, or on trainer/snapshot of the trainer's state
