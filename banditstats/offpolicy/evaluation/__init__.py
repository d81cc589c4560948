"""The steps of `evaluate`, with its findings, messages and result."""
