"""`plan`: the size of a test, and whether it should be a bandit."""
