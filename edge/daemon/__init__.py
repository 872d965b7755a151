"""What only a live feed needs: its ports, its clock, its captures, and a log that may fail."""
