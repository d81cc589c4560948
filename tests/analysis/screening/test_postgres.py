"""The screen's queries on PostgreSQL, against the same rows in a frame."""

import numpy as np
import pandas as pd
import pytest

from tests.analysis.screening.screen_helpers import classify_columns, simulate_clustered_log
from tests.data.test_ibis import create_table, run_postgres_server


@pytest.mark.slow
@pytest.mark.database
def test_sample_and_sums_are_portable():
    log = simulate_clustered_log(cluster_size=300, cluster_sd=8)
    rng = np.random.default_rng(1)
    log = log.assign(
        person=[f"p{index // 2}" for index in range(len(log))],
        seen=pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(10**6, size=len(log)), "s"),
        note=rng.choice(["1,5", "n/a", "2026-13-45", "1e999"], len(log)),
        is_member=rng.random(len(log)) < 0.5,
        height=rng.normal(size=len(log)),
    )
    with run_postgres_server() as connection:
        create_table(connection, "log", log)
        for options in ({"unit": False, "time": False}, {"unit": "person", "time": "seen"}):
            findings = classify_columns(connection.table("log"), reward="reward", **options)
            assert findings["shop"] == "ClusterSuspect"
            assert findings == classify_columns(log, reward="reward", **options)
