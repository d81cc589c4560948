"""The samples and sums from which the columns without a role are screened."""
