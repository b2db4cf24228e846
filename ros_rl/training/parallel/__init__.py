"""Running trials and whole training runs on several workers: local processes, or tasks on a Ray cluster."""
