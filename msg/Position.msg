# How far a cell has come in a run.
uint64 next_sequence
uint64 next_trial
uint64 finished_actions
uint64 finished_trials
