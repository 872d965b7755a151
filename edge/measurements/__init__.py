"""A pass to its spectrum, band levels and features."""
