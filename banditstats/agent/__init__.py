"""`Agent`, which runs a strategy in production, one decision at a time."""
