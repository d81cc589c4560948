"""Compare this package's numbers, a user's R code, or externally simulated runs with a reference.

`check` selects what to compare. `cases` holds the built-in comparisons with R, `user_code` checks a user's R
file through `adapter` and driver.R, and `runs` compares runs in distribution. Only `bridge` uses rpy2.
"""
