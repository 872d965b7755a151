"""From the log to where to grind, and by when."""
