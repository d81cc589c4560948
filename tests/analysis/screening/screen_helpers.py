"""Simulated logs with known spare columns, and the classification of a log without its re-analysis."""

import numpy as np
import pandas as pd

from banditstats.analysis.pipeline import analyze_log
from banditstats.analysis.request import build_request
from banditstats.analysis.screening.classification import screen_columns
from banditstats.analysis.screening.suspects import Cleared
from banditstats.data.loader import open_log

ARMS = np.array(["A", "B"])


def screen_experiments(source, executor=None, **keywords):
    request = build_request(keywords)
    with open_log(source, request.options, request.scan, executor) as log:
        batches = analyze_log(log.first_pass_result, request.settings)
        designs = [batch.analysis.source.design for batch in batches]
        return screen_columns(log.relation, designs, request.settings.control)


def screen_log(source, **keywords):
    return screen_experiments(source, **keywords)[""]


def summarize_findings(screening):
    """Return the reason for each cleared column, and the class name of each suspect."""
    summary = {
        name: finding.reason if isinstance(finding, Cleared) else type(finding).__name__
        for name, finding in screening.findings.items()
    }
    return summary | ({"(order)": "RowOrderSuspect"} if screening.row_order else {})


def classify_columns(source, **keywords):
    return summarize_findings(screen_log(source, **keywords))


def simulate_confounded_log(row_count=4_000, allocation=0.8, values=("free", "paid"), seed=0):
    """Return equal arms. `kind` sets the probability of B, and a conversion rate of 10% or 25%."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(2, size=row_count)
    arm = rng.random(row_count) < np.where(kind, allocation, 1 - allocation)
    reward = rng.random(row_count) < np.where(kind, 0.25, 0.1)
    return pd.DataFrame({"arm": ARMS[1 * arm], "reward": 1 * reward, "kind": np.array(values)[kind]})


def simulate_clustered_log(cluster_count=20, cluster_size=200, cluster_sd=5.0, seed=0):
    """Return equal arms that were assigned by `shop`, sorted by it. The rows have a deviation of 20."""
    rng = np.random.default_rng(seed)
    shop = np.repeat(np.arange(cluster_count), cluster_size)
    arm = rng.permutation(cluster_count) % 2
    reward = rng.normal(100, cluster_sd, cluster_count)[shop] + rng.normal(0, 20, len(shop))
    return pd.DataFrame({"arm": ARMS[arm[shop]], "reward": reward, "shop": shop})


def simulate_ramp_log(row_count=4_000, start=0.1, seed=0):
    """Return equal arms in time order, without a time. B's allocation and the conversion rate both rise."""
    rng = np.random.default_rng(seed)
    progress = np.linspace(0, 1, row_count)
    arm = rng.random(row_count) < start + (1 - 2 * start) * progress
    reward = rng.random(row_count) < 0.05 + 0.3 * progress
    return pd.DataFrame({"arm": ARMS[1 * arm], "reward": 1 * reward})
