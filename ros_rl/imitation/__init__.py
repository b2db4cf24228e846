"""Doing a task that was shown, by matching the embeddings of other tasks' policies. After Hundt et al. (2021)."""
