"""What is fitted in the field, and the file that keeps it."""
