"""Test whether a log of decisions came from a strategy, and diagnose a mismatch.

Data flows through `loader` (the log as a `History`), `replay` (the strategy's scores at each decision),
`choice_model` (choice probabilities), `fit` (the tests), `diagnosis`, `verdict` and `result`.
"""
