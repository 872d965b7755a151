"""Where each sample was taken: from a chainage column, a tachometer, GNSS and station stops."""
