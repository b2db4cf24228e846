# Announces that the logger has written an entry to disk.
string run
string cell
string kind         # intent, result, trial or correction
uint64 number       # its sequence number; a trial's number; or the cursor at which a corrected transition is fetched
uint64 transitions  # how many the run now holds
