"""The roles of the columns of a log, and the parsing and validation of their values."""
