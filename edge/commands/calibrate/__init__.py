"""`calibrate` and its four steps."""
