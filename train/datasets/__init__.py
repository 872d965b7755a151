"""Whole lives, read from logs, array files and bearing folders."""
