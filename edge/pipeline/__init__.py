"""The pipeline and its two sources: a port and files."""
