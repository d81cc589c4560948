"""The screen of the columns without a role, and the other readings of a log that it suggests."""
