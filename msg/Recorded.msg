# The logger has made an entry durable.
string run
string cell
string kind         # intent, result or trial
uint64 number       # its sequence number, or the trial's number
uint64 transitions  # how many the run now holds
