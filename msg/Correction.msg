# An operator's correction of the action with this sequence number.
uint64 sequence
string verdict  # success, failure or discard
