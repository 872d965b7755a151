"""A bogie on track, stepped through time. It has the physics that the quick simulator leaves out."""
