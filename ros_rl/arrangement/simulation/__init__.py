"""The simulator's side of `arrange`: goals and their scattered objects, and the check of the true poses."""
