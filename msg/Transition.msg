# One finished action, as the trainer learns from it.
Intent intent
Result result
string cell  # the workcell that acted
