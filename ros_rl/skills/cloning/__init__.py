"""Skills cloned from demonstrations (after RLBC: Strudel et al., 2020)."""
