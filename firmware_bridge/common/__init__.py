"""What every command shares: errors and messages, options, times and tables."""
