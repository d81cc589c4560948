"""`simulate_aa_tests`: the error rates of `analyze` on re-randomized copies of a log."""
