"""Blocks of samples to passes."""
