"""Environments: the reward distributions that strategies are simulated on."""
