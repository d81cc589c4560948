"""The health checks, their findings and their messages."""
