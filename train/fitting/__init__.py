"""Lives to a CHI fit and trained networks."""
