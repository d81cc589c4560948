"""The blocks of each result's report."""
