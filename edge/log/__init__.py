"""The SQLite log: stored facts, and the values derived from them."""
