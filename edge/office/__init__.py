"""The track engineer's side: merging the cars' logs, the grinding list, the tables and the report."""
