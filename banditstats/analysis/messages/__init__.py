"""An analysis's results, in words."""
