"""Studies of runs that another program simulated."""
