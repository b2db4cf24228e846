# A workcell's counters of actions and trials in a run.
uint64 next_sequence
uint64 next_trial
uint64 finished_actions
uint64 finished_trials
