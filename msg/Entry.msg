# One entry of a run's log. Exactly one of intent, result, trial and correction is set.
string run
string cell
Intent[<=1] intent
Result[<=1] result
Trial[<=1] trial
Correction[<=1] correction
