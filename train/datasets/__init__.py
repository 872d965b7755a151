"""Whole lives, read from logs and bearing folders."""
