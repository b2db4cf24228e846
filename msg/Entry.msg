# One line of a run's log. It has one of the four.
string run
string cell
Intent[<=1] intent
Result[<=1] result
Trial[<=1] trial
Correction[<=1] correction
