"""The files that make the daemon a system service."""
