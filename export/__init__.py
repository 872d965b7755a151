"""Checkpoints to bundles, bundles to engines, and the demo."""
