"""Off-policy evaluation: what another policy or strategy would have earned on a log."""
