"""Keeping the rows of a car's or an office's log in step with its facts."""
