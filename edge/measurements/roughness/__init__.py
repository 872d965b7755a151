"""Acceleration to the roughness of the rail, in micrometres."""
