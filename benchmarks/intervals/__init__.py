"""Coverage of confidence intervals, and accuracy of growth verdicts, against simulated truth."""
