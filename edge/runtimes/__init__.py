"""Bundles, and the runtimes that execute their networks."""
