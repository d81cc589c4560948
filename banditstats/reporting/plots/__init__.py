"""The figures. Each takes a result and `ax=`, and `banditstats.plots` lists them."""
