"""Files that hold samples."""
