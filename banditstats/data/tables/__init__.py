"""Tables that are read into memory in full: contexts, reward tables and the runs of other programs."""
