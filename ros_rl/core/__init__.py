"""The vocabulary that every other folder shares: data, settings, errors and protocols."""
