"""Behaviour cloning of skills from demonstrations (after RLBC: Strudel et al., 2020)."""
