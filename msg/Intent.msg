# An action about to be taken.
uint64 sequence  # counts a cell's actions in a run, from 0
uint64 trial
Observation before
Action action
