"""The wire formats: CSV lines and railedge frames."""
