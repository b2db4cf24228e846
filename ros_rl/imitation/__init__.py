"""Few-shot imitation without training, by matching the embeddings of other tasks' policies (Hundt et al., 2021)."""
