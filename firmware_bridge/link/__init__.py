"""Both ends of a serial line."""
