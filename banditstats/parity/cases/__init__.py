"""The built-in parity cases. `catalog` lists them in the order of the report."""
