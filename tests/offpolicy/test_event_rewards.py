"""`evaluate`, `replay`, `personalise` and `plan` on events, against a table of units built with pandas."""

import json

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main

pytestmark = pytest.mark.slow

START = pd.Timestamp("2026-03-01")
AS_OF = "2026-03-22"
WEEK = {"event": "event", "window": "7d", "as_of": AS_OF}
PAST_PURCHASES = bs.Count("purchase", window="-14d")


def generate_tables(unit_count, rates, mean_delays, seed=0):
    """Return assignments and events. `rates` and `mean_delays` (in days) have shape (device, arm)."""
    rng = np.random.default_rng(seed)
    days = np.sort(rng.uniform(0, 21, unit_count))
    device, arm = rng.integers(2, size=(2, unit_count))
    assignments = pd.DataFrame(
        {
            "user_id": np.arange(unit_count),
            "time": START + pd.to_timedelta(np.rint(days * 86_400), unit="s"),
            "arm": np.array(["A", "B"])[arm],
            "device": np.array(["desktop", "phone"])[device],
        }
    )
    reluctance = rng.random(unit_count)
    buyers = np.flatnonzero(reluctance < np.array(rates)[device, arm])
    delays = rng.exponential(np.array(mean_delays)[device, arm][buyers])
    past_buyers = rng.choice(np.flatnonzero(reluctance < 0.2), unit_count // 5)
    viewers = rng.choice(unit_count, unit_count // 2)
    units = np.concatenate([buyers, past_buyers, viewers])
    ages = np.concatenate([delays, rng.uniform(-20, -1, len(past_buyers)), rng.random(len(viewers))])
    events = pd.DataFrame(
        {
            "user_id": units,
            "time": assignments.time.to_numpy()[units] + pd.to_timedelta(np.rint(ages * 86_400), unit="s"),
            "event": np.where(np.arange(len(units)) < len(units) - len(viewers), "purchase", "view"),
            "revenue": rng.integers(1, 50, len(units)),
        }
    )
    return assignments, events[events.time < AS_OF]


ASSIGNMENTS, EVENTS = generate_tables(3_000, [[0.5, 0.2], [0.2, 0.5]], [[2, 2], [2, 2]])
ASSIGNMENTS["propensity_A"] = ASSIGNMENTS["propensity_B"] = 0.5
ASSIGNMENTS["target"] = np.where(ASSIGNMENTS.device == "phone", "B", "A")


def build_units(reward):
    """Return the units whose week has closed, with the column `reward` of that kind."""
    units = ASSIGNMENTS.set_index("user_id")
    events = EVENTS.assign(age=(EVENTS.time - EVENTS.user_id.map(units.time)) / pd.Timedelta("1D"))
    week = events[events.age.between(0, 7)]
    purchases = week[week.event == "purchase"].groupby("user_id")
    first_views = week[week.event == "view"].groupby("user_id").age.min().reindex(units.index)
    rewards = {
        "conversion": purchases.size().clip(upper=1),
        "revenue": purchases.revenue.sum(),
        "funnel": (purchases.age.max().reindex(units.index) >= first_views).astype(int),
    }
    units["reward"] = rewards[reward].reindex(units.index, fill_value=0)
    past = events[(events.event == "purchase") & events.age.between(-14, 0, inclusive="left")]
    units["past"] = past.groupby("user_id").size().reindex(units.index, fill_value=0)
    return units[units.time + pd.Timedelta("7D") <= AS_OF].reset_index(drop=True)


@pytest.mark.parametrize(
    ("metric", "kind"),
    [
        (bs.Mean("revenue", event="purchase"), "revenue"),
        (bs.Funnel(["view", "purchase"]), "funnel"),
    ],
)
def test_evaluate_matches_table_of_units(metric, kind):
    result = bs.evaluate(
        ASSIGNMENTS, "target", events=EVENTS, reward=metric, context=PAST_PURCHASES, missing="zero", **WEEK
    )
    units = build_units(kind)
    expected = bs.evaluate(units, "target", reward="reward", context="past")
    pd.testing.assert_frame_equal(result.estimates, expected.estimates)
    assert f"open for {len(ASSIGNMENTS) - len(units):,} of 3,000 units" in " ".join(result.remarks())


def test_replay_matches_table_of_units():
    options = {"rng": 0, "repetitions": 2}
    result = bs.replay(ASSIGNMENTS, bs.UCB1(), events=EVENTS, reward="purchase", **WEEK, **options)
    expected = bs.replay(build_units("conversion").drop(columns="past"), bs.UCB1(), **options)
    pd.testing.assert_frame_equal(result.summary, expected.summary)


def test_personalise_matches_table_of_units():
    metric = bs.Conversion("purchase")
    result = bs.personalise(ASSIGNMENTS, ["device", PAST_PURCHASES], events=EVENTS, reward=metric, **WEEK)
    expected = bs.personalise(build_units("conversion"), ["device", "past"], pre_treatment="past")
    assert result.recommendation.is_personalised
    assert result.recommendation.gain == pytest.approx(expected.recommendation.gain)


def test_plan_matches_table_of_units_and_adds_the_window():
    options = {"lift": 0.1, "repetitions": 0}
    metric = bs.Mean("revenue", event="purchase")
    result = bs.plan(
        log=ASSIGNMENTS, events=EVENTS, reward=metric, covariates=PAST_PURCHASES, **WEEK, **options
    )
    expected = bs.plan(log=build_units("revenue"), reward="reward", covariates="past", **options)
    assert result.sizes == expected.sizes
    assert result.days == expected.days + 7


def test_plan_without_a_log_adds_the_window():
    result = bs.plan(0.05, lift=0.1, daily=4_000, window="7d", repetitions=0)
    assert result.days == 16 + 7


def test_command_line_takes_event_metrics(tmp_path, capsys):
    ASSIGNMENTS.to_csv(tmp_path / "log.csv", index=False)
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    arguments = ["evaluate", str(tmp_path / "log.csv"), "--events", str(tmp_path / "events.csv"), "--json"]
    arguments += ["--policy", "B", "--event", "event", "--as-of", AS_OF]
    assert main([*arguments, "--reward", "Conversion(purchase, window=7d)"]) == 0
    units = build_units("conversion")
    [_, self_normalized, _] = json.loads(capsys.readouterr().out)["estimates"]
    assert self_normalized["value"] == pytest.approx(units.reward[units.arm == "B"].mean())


def test_sooner_arm_fails_the_window_check():
    assignments, events = generate_tables(6_000, [[0.3, 0.3]] * 2, [[4, 0.5]] * 2)
    result = bs.evaluate(assignments, "B", events=events, event="event", reward="purchase")
    assert result.checks.query("status == 'fail'").check.tolist() == ["window"]


@pytest.mark.parametrize(
    ("rates", "mean_delays", "status"),
    [([[0.6, 0.6]] * 2, [[0.5, 5], [5, 0.5]], "fail"), ([[0.5, 0.2], [0.2, 0.5]], [[2, 2]] * 2, "warn")],
)
def test_personalise_tells_speed_from_gain_without_a_window(rates, mean_delays, status):
    assignments, events = generate_tables(8_000, rates, mean_delays)
    result = bs.personalise(assignments, "device", events=events, event="event", reward="purchase")
    assert result.checks.query("check == 'window'").status.tolist() == [status]
    assert (result.recommendation is None) == (status == "fail")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": bs.Quantile("revenue", 0.9)}, r"Quantile\(revenue.* is not a plain mean"),
        ({"reward": bs.Ratio("revenue", bs.Count("purchase"))}, r"Ratio\(revenue.* is not a plain mean"),
        ({"reward": bs.Mean("revenue", cap=0.9)}, "cap=0.9.* is not a plain mean"),
        ({"reward": "purchase", "context": bs.Count("view")}, "does not look back"),
        ({"reward": "purchase", "trigger": "view"}, "trigger applies only to analyze"),
        ({"reward": "purchase", "window": "30d"}, "window had closed"),
    ],
)
def test_unsupported_request_raises(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.evaluate(ASSIGNMENTS, "B", events=EVENTS, event="event", **options)
