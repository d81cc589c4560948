import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from pypdf import PdfReader

import banditstats as bs
from banditstats.cli.demo import simulate_ramp_log
from banditstats.reporting.plots import style
from banditstats.reporting.scorecard import build_scorecard


def read_first_page(result, directory):
    bs.write_report(result, directory / "report.pdf")
    return " ".join(PdfReader(directory / "report.pdf").pages[0].extract_text().split())


def test_violation_by_a_hidden_arm_is_on_the_first_page(tmp_path):
    stable = {f"metric_{index}": 900 for index in range(10)}
    log = pd.DataFrame({"arm": list("abc"), "n": 20_000, "conversion": [2_000, 2_020, 2_060], **stable})
    log["errors"] = [400, 400, 800]
    result = bs.analyze(
        log, count="n", reward="conversion", guardrails=[*stable, "errors"], minimize="errors"
    )
    page = read_first_page(result, tmp_path)
    assert "c breaks a guardrail: it raises errors" in page
    assert "BROKEN" in page
    assert "health checks passed" not in page


def test_demo_has_one_rate_for_each_arm_and_one_lift(tmp_path):
    result = bs.analyze(pd.read_csv(io.BytesIO(simulate_ramp_log(1))))
    page = read_first_page(result, tmp_path)
    [row] = build_scorecard(result.experiment, 10).sections[0].rows
    pooled_rates = {f"{100 * mean:.2f}%" for mean in result.arms.pooled_mean}
    assert set(re.findall(r"\b\d\.\d\d%", page)) == {row.control, row.variant, *pooled_rates}
    assert "Pooled (wrong)" in page
    assert row.lift.lstrip("−") in result.verdict.text


def test_control_has_one_rate_among_many_arms():
    rng = np.random.default_rng(0)
    day, arm = np.indices((12, 3)).reshape(2, -1)
    trial_counts = np.where(arm == day // 4, 20_000, 2_000)
    rates = (0.05 + 0.01 * day) * (1 + 0.1 * arm)
    log = pd.DataFrame(
        {"day": day, "arm": arm, "n": trial_counts, "reward": rng.binomial(trial_counts, rates)}
    )
    rows = build_scorecard(bs.analyze(log, count="n").experiment, 10).sections[0].rows
    assert len({row.control for row in rows}) == 1
    implied_lifts = [100 * (float(row.variant[:-1]) / float(row.control[:-1]) - 1) for row in rows]
    assert implied_lifts == pytest.approx([float(row.lift[:-1]) for row in rows], abs=0.3)


def test_high_posterior_probability_is_not_beside_an_undecided_headline(tmp_path):
    result = bs.analyze({"A": (120, 1_000), "B": (148, 1_000)})
    page = read_first_page(result, tmp_path)
    assert result.recommendation.action == "continue"
    assert f"{result.comparisons.prob_beat[0]:.1%}" not in page


def test_lost_experiment_is_not_green():
    log = pd.DataFrame({"test": [1, 1, 2, 2], "arm": ["control", "new"] * 2, "n": 5_000})
    result = bs.analyze(log.assign(reward=[600, 400, 500, 505]), count="n", experiment="test")
    bars = [bar for bar in bs.plots.experiment_verdicts(result).patches if bar.get_width() > 0]
    assert style.PALETTE[2].lower() not in {to_hex(bar.get_facecolor()) for bar in bars}
    assert "1 won by the control" in result.headline


def test_open_bandit_axes_are_readable(shared):
    result = bs.analyze(shared / "data" / "obd_bts_men.csv", arm="item_id")
    lowest_lift, highest_lift = bs.plots.lift_posteriors(result).get_xlim()
    assert -2 < lowest_lift < highest_lift < 10
    lowest_difference, highest_difference = bs.plots.effect_over_time(result).get_ylim()
    assert -0.3 < lowest_difference < highest_difference < 0.3
