# An operator's word on the action with this sequence number.
uint64 sequence
string verdict  # success, failure or discard
