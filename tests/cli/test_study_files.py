import json
import re
from pathlib import Path

import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main
from banditstats.options.descriptions import ENVIRONMENT_NAMES
from banditstats.reporting.write import build_document
from banditstats.strategies import catalog

ROOT = Path(__file__).parents[2]
BASE_STUDY = 'environment = "Bernoulli([0.1, 0.2])"\nstrategies = ["UCB1"]\nhorizon = 100\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("checkpoints", "options", "expected_steps"),
    [
        ("4", [], [25, 50, 75, 100]),
        ("[30, 7]", [], [7, 30, 100]),
        ("4", ["--checkpoints", "2"], [50, 100]),
        ("4", ["--checkpoints", "5,1e1"], [5, 10, 100]),
    ],
)
def test_checkpoints_come_from_file_unless_overridden(checkpoints, options, expected_steps, capsys):
    Path("study.toml").write_text(f"{BASE_STUDY}checkpoints = {checkpoints}")
    assert main(["simulate", "study.toml", *options, "--json", "--out", "study.html"]) == 0
    assert [row["step"] for row in json.loads(capsys.readouterr().out)["curves"]] == expected_steps


@pytest.mark.slow
@pytest.mark.parametrize("checkpoints", ["4", "[30, 7]"])
def test_growth_accepts_file_with_horizon_and_checkpoints(checkpoints):
    Path("study.toml").write_text(f"{BASE_STUDY}checkpoints = {checkpoints}")
    assert main(["growth", "study.toml", "--max-horizon", "4000", "--repetitions", "30"]) == 0


@pytest.mark.slow
def test_version_1_file_equals_direct_call():
    run = bs.run_study_file(ROOT / "tests" / "fixtures" / "study-v1.toml")
    environment = bs.Piecewise(
        {0: bs.Bernoulli({"A": 0.1, "B": 0.3}), 100: bs.Bernoulli({"A": 0.3, "B": 0.1})}
    )
    strategies = {"decay": bs.EpsilonGreedy(bs.InverseSqrtDecay(2)), "ucb": bs.UCB1(0.5)}
    expected = bs.simulate(
        environment,
        strategies,
        horizon=300,
        repetitions=40,
        ties="first",
        batch=2,
        delay=3,
        rng=1,
        confidence_level=0.9,
    )
    pd.testing.assert_frame_equal(run.result.summary, expected.summary)
    assert run.title == "A swap"
    assert run.notes == ["Every kind of key."]


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "reports").glob("*.toml")), ids=lambda path: path.stem)
@pytest.mark.exhaustive
def test_bundled_study_runs_and_keeps_its_title(path):
    text = path.read_text()
    overrides = {"horizon": 2_000, "repetitions": 40} if "horizon" in text else {}
    run = bs.run_study_file(path, **overrides)
    assert run.title in text
    assert build_document(*run).title == run.title


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('horizon = "long"', "'horizon' has the wrong type. Expected `float`, got `str`"),
        ("strategies = [1]", "'strategies' has the wrong type"),
        ("environment = [0.1, 0.2]", "'environment' has the wrong type"),
        ('kind = "sweep"\nvalues = 5', "'values' has the wrong type"),
        ('environment = "Bernoulli([0.1, 0.2])"', "needs strategies"),
        (BASE_STUDY.replace('"UCB1"', '"UCB1 as a", "Greedy as a"'), "the same label, 'a'"),
    ],
)
def test_invalid_key_is_named_in_error(text, message):
    Path("study.toml").write_text(text)
    with pytest.raises(bs.InputError, match=re.escape(message)):
        bs.run_study_file("study.toml")


@pytest.mark.parametrize(
    "text",
    [
        "notes = " + "[" * 5_000 + "]" * 5_000,
        "notes = " + "{a = " * 5_000 + "1" + "}" * 5_000,
        "[" + ".".join(["notes"] * 5_000) + "]",
        "notes = " + "[" * 100 + "]" * 100,
    ],
    ids=["arrays", "inline tables", "dotted key", "within the parser's limit"],
)
def test_deeply_nested_file_is_rejected(text):
    Path("deep.toml").write_text(text)
    with pytest.raises(bs.InputError, match="nested more than 32 levels"):
        bs.run_study_file("deep.toml")


@pytest.mark.parametrize(
    ("base_type", "stored_names", "abstract_names"),
    [
        (bs.Strategy, catalog.STRATEGIES, {"Strategy", "LinearStrategy", "LogisticStrategy"}),
        (bs.Schedule, catalog.SCHEDULES, {"Schedule"}),
        (bs.Environment, ENVIRONMENT_NAMES, {"Environment"}),
    ],
    ids=["strategies", "schedules", "environments"],
)
def test_stored_names_are_the_public_class_names(base_type, stored_names, abstract_names):
    members = {name: getattr(bs, name) for name in bs.__all__ if name[0].isupper()}
    public_names = {name for name, member in members.items() if issubclass(member, base_type)}
    assert set(stored_names) == public_names - abstract_names
