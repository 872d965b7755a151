"""Tables of results, and the files that they go out as."""
