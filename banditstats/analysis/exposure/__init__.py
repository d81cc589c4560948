"""The effect by time since assignment, and what it means for the decision."""
