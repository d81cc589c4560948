import contextlib
import io
from pathlib import Path
from typing import NamedTuple

import pypdf
import pytest

import banditstats as bs
from banditstats.analysis.messages.pooling import format_pooling_bias
from banditstats.cli import demo, main

pytestmark = pytest.mark.slow


class DemoRun(NamedTuple):
    output_directory: Path
    stdout: str


@pytest.fixture(scope="module")
def demo_run(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("demo") / "new" / "out"
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        assert main(["demo", "--out-dir", str(output_directory)]) == 0
    return DemoRun(output_directory, stdout.getvalue())


def remove_whitespace(text):
    return "".join(text.split())


def test_demo_writes_log_and_reports(demo_run):
    file_names = {path.name for path in demo_run.output_directory.iterdir()}
    assert file_names == {
        "demo_log.csv",
        "analysis.html",
        "analysis.pdf",
        "simulation.html",
        "simulation.pdf",
    }


def test_demo_output_is_short_and_conclusive(demo_run):
    assert demo_run.stdout.count("\n") < 30
    assert "undetermined" not in demo_run.stdout


@pytest.mark.parametrize(
    ("report_name", "phrase"),
    [
        ("analysis", "would name New the winner"),
        ("analysis", "Keep Control"),
        ("analysis", "Like for like"),
        ("simulation", "linear for ε-greedy, and logarithmic for UCB1"),
        ("simulation", "UCB1 overtakes ε-greedy"),
    ],
)
def test_finding_is_on_stdout_and_first_page(demo_run, report_name, phrase):
    first_page = pypdf.PdfReader(demo_run.output_directory / f"{report_name}.pdf").pages[0]
    assert remove_whitespace(phrase) in remove_whitespace(demo_run.stdout)
    assert remove_whitespace(phrase) in remove_whitespace(first_page.extract_text())


@pytest.mark.parametrize("seed", range(10))
def test_regret_curves_cross_for_any_seed(seed):
    study = demo.simulate_banners(seed)
    assert list(study.summary.growth) == ["linear", "logarithmic"]
    assert study.main_crossing[:2] == ("UCB1", "ε-greedy")


@pytest.mark.parametrize("seed", range(10))
def test_pooling_reverses_effect_for_any_seed(seed):
    Path("log.csv").write_bytes(demo.simulate_ramp_log(seed))
    analysis = bs.analyze("log.csv")
    assert analysis.recommendation.action == "keep"
    assert "name New the winner" in format_pooling_bias(analysis.experiment.pooling_bias)
