"""The scorecard of metrics on events, in a report and in a notebook."""

import html

import pytest

import banditstats as bs
from banditstats.reporting.scorecard import build_scorecard
from tests.analysis.test_event_metrics import AS_OF, analyze_tables, simulate_tables

pytestmark = pytest.mark.slow

MARKUP_NAME = "<script>step</script>"


@pytest.fixture(scope="module")
def result():
    metrics = {
        "revenue": bs.Mean("amount", event="purchase"),
        MARKUP_NAME: bs.Ratio(bs.Funnel(["view", "cart"]), bs.Conversion("view")),
        "requests per view": bs.Ratio(bs.Count(table="requests"), bs.Count("view")),
        "views per ms": bs.Ratio(bs.Count("view"), bs.Mean("ms")),
        "day 30": bs.Conversion("session", window=("30d", "31d")),
        "sessions": bs.Conversion("session"),
    }
    return analyze_tables(simulate_tables(0), reward=metrics, guardrails="sessions", window="2d", as_of=AS_OF)


@pytest.fixture(scope="module")
def rows_by_metric(result):
    sections = build_scorecard(result.experiment, 10).sections
    return {row.metric: row for section in sections for row in section.rows}


def test_only_rates_and_proportions_of_counts_are_percentages(rows_by_metric):
    percentages = [name for name, row in rows_by_metric.items() if row.control.endswith("%")]
    assert percentages == [MARKUP_NAME, "sessions"]


def test_unmatured_metric_has_a_date_and_no_figures(result, rows_by_metric):
    row = rows_by_metric["day 30"]
    assert (row.control, row.lift, row.interval, row.bar) == ("–", "not matured", "all by 10 Apr 2026", None)
    assert "not matured" in str(result)


def test_partly_matured_metric_has_its_unit_count(result, rows_by_metric):
    matured_count = result.experiment.metrics[0].sample_sizes.sum()
    assert rows_by_metric["revenue"].caption.startswith(f"new · {matured_count:.0f} of ")


def test_notebook_has_the_scorecard_with_escaped_names(result, rows_by_metric):
    fragment = result._repr_html_()
    scorecard = fragment.partition("</table>")[0]
    offsets = [scorecard.index(f">{title}</th>") for title in ("Goal", "Secondary metrics", "Guardrails")]
    assert offsets == sorted(offsets)
    assert all(f"<b>{html.escape(name)}</b>" in scorecard for name in rows_by_metric)
    assert all(row.interval in scorecard for row in rows_by_metric.values())
    assert "<script>" not in fragment
