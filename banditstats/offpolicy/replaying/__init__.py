"""The steps of `replay`, with its findings, messages and result."""
