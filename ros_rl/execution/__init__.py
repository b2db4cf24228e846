"""The one executor, for simulated and real arms alike."""
