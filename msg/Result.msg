# What came of the intent with the same sequence number.
uint64 sequence
Outcome outcome
Observation after
Score score
