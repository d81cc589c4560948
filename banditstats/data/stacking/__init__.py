"""The detection of a table that holds several metrics or experiments, one below the other."""
