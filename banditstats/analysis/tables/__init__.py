"""The tables of an analysis, built for a whole batch of experiments at once."""
