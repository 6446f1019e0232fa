"""Scores the stored models on the test splits, through the real pipeline, beside non-learned baselines."""
