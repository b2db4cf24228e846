# The outcome, next observation and reward of the intent with the same sequence number.
uint64 sequence
Outcome outcome
Observation after
Score score
bool discarded  # by an operator, so that it is not learned from
