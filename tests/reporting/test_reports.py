"""Reports in every format, for ordinary and for degenerate results."""

import functools
import html
import inspect
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
import pypdf
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import banditstats as bs
from banditstats import plots
from banditstats.reporting import render
from banditstats.reporting.write import build_document
from banditstats.results import TextTable
from benchmarks.decisions import simulate_portfolio
from tests.helpers import CLICK_RATES, analyze_counts, simulate_ab_log

pytestmark = pytest.mark.slow

MARKUP_LABELS = [
    "<script>alert(1)</script>",
    "#panic() *x* @y",
    "{{ 7 * 7 }}",
    "$5 off_$10",
    "_hidden",
    "Été",
]
MARKUP_COLUMN = "$x_$ <i>"
UNFORMATTED_VALUES = {"nan", "inf", "none", "nan%"}
UNIT_ID_PREFIX = "secret"
VIEWPORT_HEIGHT = 800
DESKTOP_WIDTH = 1_200
PHONE_WIDTH = 360


def simulate_bandit_log():
    environment = bs.Piecewise({0: CLICK_RATES, 3_000: bs.Bernoulli({"A": 0.1, "B": 0.14, "C": 0.2})})
    log = bs.simulate_log(environment, bs.Thompson(0.1), horizon=6_000, rng=1)
    return log.assign(
        spend=log.reward * (5 + log.time % 9),
        device=log.time % 2,
        user_id=f"{UNIT_ID_PREFIX}-" + log.time.astype(str),
    )


def analyze_with_guardrails():
    log = simulate_bandit_log()
    log["time"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(log.time, "min")
    return bs.analyze(
        log,
        reward=["reward", bs.Ratio("spend", "reward")],
        guardrails={bs.Quantile("spend", 0.95): 0.1},
        lift_prior=(0, 0.2),
        monitoring=9_000,
    )


def analyze_many_arms():
    rates = {f"a very long name for banner number {index}": index / 400 for index in range(80)}
    return bs.analyze(bs.simulate_log(bs.Bernoulli(rates), bs.Uniform(), horizon=9_000, rng=1))


def analyze_markup_log(arm_labels):
    steps = np.arange(200 * len(arm_labels))
    log = pd.DataFrame({"arm": arm_labels * 200, MARKUP_COLUMN: steps % 7 == 0, "time": steps})
    return bs.analyze(log, reward=MARKUP_COLUMN)


RESULT_FACTORIES = {
    "analysis": lambda: bs.analyze(simulate_bandit_log(), reward=["reward", "spend"], by="device"),
    "guardrails": analyze_with_guardrails,
    "portfolio": lambda: bs.analyze(
        simulate_portfolio(12, np.random.default_rng(0))[0], count="n", experiment="test"
    ),
    "many arms": analyze_many_arms,
    "markup": lambda: analyze_markup_log(MARKUP_LABELS),
    "no clicks": lambda: bs.analyze(simulate_ab_log((0, 0))),
    "no control clicks": lambda: analyze_counts((0, 1_000), (30, 1_000)),
    "untrustworthy": lambda: analyze_counts((0, 0), (50, 500), (40, 500), split="equal"),
    "one value per arm": lambda: bs.analyze(pd.DataFrame({"arm": ["A", "B"], "reward": [3.5, 9]})),
    "experiments": lambda: bs.analyze(
        simulate_ab_log().assign(test=lambda log: log.time % 9), experiment="test"
    ),
    "study": lambda: bs.simulate(CLICK_RATES, [bs.Greedy(), bs.UCB1()], horizon=2_000, rng=1),
    "one step": lambda: bs.simulate(bs.Bernoulli([0, 0]), bs.UCB1(), horizon=1, repetitions=1, rng=1),
    "growth": lambda: bs.regret_growth(CLICK_RATES, [bs.Greedy(), bs.UCB1()], max_horizon=8_000, rng=1),
    "sweep": lambda: bs.sweep(
        CLICK_RATES, bs.UCB1(), parameter="c", values=[0.01, 0.1, 1], horizon=500, rng=1
    ),
    "explanation": lambda: bs.explain(bs.Softmax(0.01), [0.1, 0.2], vary="temperature", values=[0.01, 1]),
    "evaluation": lambda: bs.evaluate(simulate_bandit_log(), "uniform"),
    "no overlap": lambda: bs.evaluate(simulate_bandit_log(), "new"),
    "replay": lambda: bs.replay(simulate_bandit_log(), [bs.UCB1(), bs.Uniform()], rng=1),
    "plan": lambda: bs.plan(0.1, lift=0.5, repetitions=64, rng=1),
}


class ReportPaths(NamedTuple):
    html: Path
    pdf: Path
    json: Path


@functools.cache
def get_result(name):
    return RESULT_FACTORIES[name]()


@functools.cache
def read_pdf_pages(path):
    return [page.extract_text() for page in pypdf.PdfReader(path).pages]


def remove_whitespace(text):
    return "".join(text.split())


def create_axes():
    return Figure().add_subplot()


def assert_presentable(text):
    assert UNFORMATTED_VALUES & set(text.lower().split()) == set()
    assert UNIT_ID_PREFIX not in text


@pytest.fixture(scope="module")
def get_report(tmp_path_factory):
    """Return a function that writes the reports of a named result once, and returns their paths."""

    @functools.cache
    def write_reports(name):
        directory = tmp_path_factory.mktemp("report")
        paths = ReportPaths(directory / "report.html", directory / "report.pdf", directory / "report.json")
        rc_params = dict(matplotlib.rcParams)
        bs.write_report(get_result(name), *paths)
        assert dict(matplotlib.rcParams) == rc_params
        return paths

    return write_reports


@pytest.fixture(scope="module")
def browser():
    installed_paths = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(installed_paths, None))


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        yield page


def measure_scroll_width(page, viewport_width):
    page.set_viewport_size({"width": viewport_width, "height": VIEWPORT_HEIGHT})
    page.wait_for_function(
        "() => [...document.images].every(image => image.complete && image.naturalWidth > 0)"
    )
    return page.evaluate("document.documentElement.scrollWidth")


@pytest.mark.parametrize("name", RESULT_FACTORIES)
class TestEveryResult:
    def test_json_is_strict_and_has_headline(self, name, get_report):
        content = json.loads(get_report(name).json.read_text(), parse_constant=pytest.fail)
        assert content["headline"] == get_result(name).headline

    def test_main_plot_has_data(self, name):
        assert get_result(name).plot(create_axes()).has_data()

    def test_first_pdf_page_has_headline(self, name, get_report):
        first_page = read_pdf_pages(get_report(name).pdf)[0]
        assert remove_whitespace(get_result(name).headline) in remove_whitespace(first_page)

    def test_text_has_no_unformatted_values_or_unit_ids(self, name, get_report):
        assert_presentable(" ".join(read_pdf_pages(get_report(name).pdf)))
        assert_presentable(str(get_result(name)))
        assert_presentable(get_result(name)._repr_html_())

    @pytest.mark.browser
    def test_html_is_self_contained_and_fits_viewport(self, name, get_report, page):
        url = get_report(name).html.as_uri()
        events = []
        page.on("console", lambda message: events.append(message.text))
        page.on("request", lambda request: events.append(request.url))
        page.goto(url)
        assert measure_scroll_width(page, DESKTOP_WIDTH) <= DESKTOP_WIDTH
        assert measure_scroll_width(page, PHONE_WIDTH) <= PHONE_WIDTH
        assert [event for event in events if not event.startswith("data:")] == [url]
        assert_presentable(page.inner_text("body"))
        result = get_result(name)
        # On a phone the lift is visible without scrolling. Long labels or failed checks may push it down.
        if isinstance(result, bs.Analysis) and result.verdict.status != "untrustworthy" and name != "markup":
            assert page.locator(".lift").first.bounding_box()["y"] < VIEWPORT_HEIGHT


@pytest.mark.parametrize("name", ["analysis", "portfolio", "study"])
def test_html_and_pdf_contain_every_table(name, get_report):
    titles = [
        block.title for block in build_document(get_result(name)).blocks if isinstance(block, TextTable)
    ]
    html_text = html.unescape(get_report(name).html.read_text())
    pdf_text = remove_whitespace("".join(read_pdf_pages(get_report(name).pdf)))
    assert titles
    assert [title for title in titles if f"<h3>{title}</h3>" not in html_text] == []
    assert [title for title in titles if remove_whitespace(title) not in pdf_text] == []


@pytest.mark.browser
def test_html_shows_markup_as_text(get_report, page):
    page.goto(get_report("markup").html.as_uri())
    assert page.evaluate("document.scripts.length") == 0
    assert [label for label in MARKUP_LABELS if label not in page.inner_text("body")] == []


@pytest.mark.parametrize("label", MARKUP_LABELS)
def test_pdf_and_terminal_show_markup_as_text(label, get_report):
    assert remove_whitespace(label) in remove_whitespace(read_pdf_pages(get_report("markup").pdf)[0])
    assert label in str(get_result("markup"))


def test_legend_shows_markup_as_text():
    legend = plots.traffic(get_result("markup"), ax=create_axes()).get_legend()
    assert {text.get_text().replace("\n", "") for text in legend.get_texts()} >= set(MARKUP_LABELS)


def test_notebook_html_escapes_markup():
    assert "<script>" not in get_result("markup")._repr_html_()


def test_dollar_signs_are_not_parsed_as_math_under_default_settings(tmp_path):
    plots.arm_intervals(get_result("markup"), ax=create_axes()).figure.savefig(tmp_path / "figure.png")


def test_terminal_text_escapes_control_characters():
    assert "\x1b" not in str(analyze_markup_log(["A", "\x1b[2J"]))


def test_failed_rendering_leaves_existing_report_unchanged(tmp_path, monkeypatch):
    html_path = tmp_path / "report.html"
    html_path.write_text("previous report")
    monkeypatch.setattr(render, "_render_pdf", lambda context: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bs.write_report(get_result("explanation"), html_path, tmp_path / "report.pdf")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous report"]


def test_unknown_suffix_is_rejected(tmp_path):
    with pytest.raises(bs.InputError, match=r"\.html, \.pdf, \.json"):
        bs.write_report(get_result("explanation"), tmp_path / "report.docx")


def test_report_does_not_overwrite_its_log(tmp_path):
    log_path = tmp_path / "log.json"
    simulate_ab_log().to_json(log_path, orient="records", lines=True)
    with pytest.raises(bs.InputError, match="would overwrite the input file"):
        bs.write_report(bs.analyze(log_path), log_path)


def test_plot_draws_only_on_given_axes():
    target_ax, other_ax = Figure().subplots(2)
    assert plots.arm_intervals(get_result("analysis"), ax=target_ax) is target_ax
    assert not other_ax.has_data()


def test_every_plot_takes_axes():
    signatures = {name: inspect.signature(getattr(plots, name)) for name in plots.__all__}
    assert [name for name, signature in signatures.items() if "ax" not in signature.parameters] == []


def test_interval_plot_shows_limits_of_arm_table():
    analysis = get_result("analysis")
    ax = plots.arm_intervals(analysis, ax=create_axes())
    arm_labels = [label.get_text() for label in ax.get_yticklabels()]
    expected_limits = analysis.arms[:3].set_index("arm").loc[arm_labels, ["low", "high"]]
    np.testing.assert_allclose(
        [segment[:, 0] for segment in ax.collections[0].get_segments()], expected_limits
    )


def test_arm_has_same_color_in_every_plot():
    interval_ax = plots.arm_intervals(get_result("analysis"), ax=create_axes())
    legend = plots.traffic(get_result("analysis"), ax=create_axes()).get_legend()
    colors_by_arm = {
        text.get_text(): patch.get_facecolor()[:3]
        for text, patch in zip(legend.get_texts(), legend.legend_handles, strict=True)
    }
    expected_colors = [colors_by_arm[label.get_text()] for label in interval_ax.get_yticklabels()]
    np.testing.assert_allclose(interval_ax.collections[0].get_colors()[:, :3], expected_colors)


def test_regret_plot_shows_values_of_curve_table():
    study = get_result("study")
    line = plots.regret_curves(study, ax=create_axes()).lines[1]
    np.testing.assert_allclose(line.get_ydata(), study.curves.query("strategy == 'UCB1'").regret)


@pytest.mark.parametrize(("repetitions", "expected_point_count"), [(40, 40), (20_000, 300)])
def test_regret_spread_includes_worst_run(repetitions, expected_point_count):
    study = bs.simulate(CLICK_RATES, bs.UCB1(), horizon=500, repetitions=repetitions, rng=1)
    plotted_regrets = plots.regret_spread(study, ax=create_axes()).collections[0].get_offsets()[:, 0]
    assert len(plotted_regrets) == expected_point_count
    assert plotted_regrets.max() == study.runs.regret.max()


def test_report_with_invalid_time_and_label_is_independent_of_time_zone_setting(tmp_path):
    log = simulate_ab_log().replace("B", "B\uffff")  # a character that XML forbids
    timestamps = pd.Timestamp("2026-01-01") + pd.to_timedelta(log.time, "s")
    log["time"] = timestamps.astype(str).mask(log.time == 7, "9999-12-31")
    analysis = bs.analyze(log)
    assert "1 row with no time" in str(analysis.checks.detail.tolist())
    bs.write_report(analysis, tmp_path / "default.html", tmp_path / "default.pdf")
    with matplotlib.rc_context({"timezone": "Asia/Tokyo"}):
        bs.write_report(analysis, tmp_path / "tokyo.html")
    assert (tmp_path / "tokyo.html").read_text() == (tmp_path / "default.html").read_text()


def test_concurrent_threads_write_identical_reports(tmp_path):
    rc_params = dict(matplotlib.rcParams)
    paths = [tmp_path / f"{index}.html" for index in range(3)]
    with ThreadPoolExecutor(len(paths)) as executor:
        list(executor.map(functools.partial(bs.write_report, get_result("explanation")), paths))
    assert len({path.read_text() for path in paths}) == 1
    assert dict(matplotlib.rcParams) == rc_params
