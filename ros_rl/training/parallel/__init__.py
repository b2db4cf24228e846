"""Trials and whole runs on several workers: processes of this machine, or a Ray cluster's."""
