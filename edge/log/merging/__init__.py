"""Copying one log's facts into an office log."""
