# The record of an action, logged before the arm moves.
uint64 sequence  # counts a workcell's actions in a run, from 0
uint64 trial
Observation before
Action action
