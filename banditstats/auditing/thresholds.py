"""The significance levels and thresholds that several steps of an audit share."""

# The probability that a log of a correct program fails any test.
AUDIT_ALPHA = 0.001
# The part of AUDIT_ALPHA for the likelihood ratio test of importance weighting. The counts share the rest.
WEIGHTING_ALPHA = AUDIT_ALPHA / 5
# A smaller probability counts as 0. Quadrature never gives less than this for a possible arm.
MIN_PROBABILITY = 1e-13
# A difference in log likelihood that sampling error seldom produces.
SIGNIFICANT_LOG_LIKELIHOOD = 4.0
# A deterministic strategy counts as tested if at least this many decisions exclude an arm.
MIN_INFORMATIVE_DECISIONS = 30
# Two probabilities for the same choice count as different if they are further apart than this.
PROBABILITY_TOLERANCE = 0.01
