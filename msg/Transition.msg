Intent intent
Result result
string cell  # whose action it was
