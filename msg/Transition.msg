Intent intent
Result result
