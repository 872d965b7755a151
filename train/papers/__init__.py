"""Each paper's tables, measured again and set beside its claims."""
