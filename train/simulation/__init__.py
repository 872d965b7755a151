"""A physical track and car with known truth."""
