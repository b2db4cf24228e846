uint32 id
string command
string args
string sender
uint32 sequence
