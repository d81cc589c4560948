"""The steps of `personalise`, with its findings, messages and result."""
