"""The arms that several benchmarks use."""

import banditstats as bs

BANNERS = bs.Bernoulli([0.02, 0.05, 0.08])
DISTANT_ARMS = bs.Bernoulli([0.2, 0.4, 0.5, 0.6])
