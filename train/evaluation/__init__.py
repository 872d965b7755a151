"""Scoring models on whole lives, beside the naive baselines."""
