"""Satellite fixes, from NMEA sentences and from files."""
