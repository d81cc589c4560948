"""Thresholds that several steps of an analysis share. docs/methods.md gives their sources."""

# Convention: the usual level of a sample ratio test, so that a sound experiment rarely fails a check.
CHECK_ALPHA = 0.001
# Rule of thumb for the normal approximation.
MIN_EVENTS = 10
# Tuned: where the log names its few units or pairs, the t test needs only this many non-zero values an arm.
MIN_SMALL_SAMPLE_VALUES = 5
# Tuned: with fewer non-zero rewards among mostly zeros, an arm's own variance is too low.
SPARSE_EVENTS = 100
# Tuned: the level at which a change in the base rate is reported, and means are corrected for it.
DRIFT_ALPHA = 0.01
# Theory: the normal quantile of a power of 80%.
POWER_Z = 0.8416
