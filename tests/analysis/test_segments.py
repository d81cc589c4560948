"""Comparisons by segment: several columns, bins, heterogeneity, and every design."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import banditstats as bs
from banditstats.reporting import blocks
from banditstats.reporting.layouts.analysis import build_analysis_document
from benchmarks import segments as benchmark
from tests.helpers import assert_rate_at_most, get_check

ESTIMATES = ["difference", "lift", "pvalue"]


def simulate_log(row_count=3_000):
    """Return a log in which B raises spend by 3 on phones only."""
    rng = np.random.default_rng(0)
    user = rng.integers(row_count // 2, size=row_count)
    log = pd.DataFrame(
        {
            "arm": np.array(["A", "B"])[user % 2],
            "device": np.array(["desk", "phone", "tablet"])[user % 3],
            "age": 18 + user // 2 % 100,
            "region": np.array(["north", "south"])[user // 6 % 2],
            "sampling_weight": 1.0 + user % 5,
            "person": user,
        }
    )
    return log.assign(spend=rng.normal(20, 4, row_count) + 3 * ((log.arm == "B") & (log.device == "phone")))


LOG = simulate_log()
ROWS = LOG[["arm", "device", "age", "spend"]]


@pytest.fixture(scope="module")
def result():
    return bs.analyze(ROWS, reward="spend", by=["device", "age"])


def analyze_totals(*segments):
    """Analyze the control's and the variant's successes among 20,000 trials in each segment."""
    rows = [
        (f"s{index}", arm, successes, 20_000)
        for index, pair in enumerate(segments)
        for arm, successes in zip("AB", pair, strict=True)
    ]
    return bs.analyze(pd.DataFrame(rows, columns=["shop", "arm", "reward", "n"]), count="n", by="shop")


def test_means_and_lifts_match_pandas(result):
    expected = LOG.pivot_table("spend", "device", "arm")
    table = result.segments.query("column == 'device'")
    np.testing.assert_allclose(table[["versus_mean", "mean"]], expected)
    np.testing.assert_allclose(table.lift, expected.B / expected.A - 1)


def test_each_column_is_analyzed_by_itself_and_correction_covers_all(result):
    alone = bs.analyze(ROWS, reward="spend", by="age").segments
    together = result.segments.query("column == 'age'")
    columns = [*ESTIMATES, "heterogeneity_pvalue"]
    np.testing.assert_allclose(together[columns], alone[columns])
    np.testing.assert_allclose(result.segments.pvalue_adjusted, np.minimum(8 * result.segments.pvalue, 1))


def test_bins_are_in_numeric_order_and_hold_their_rows(result):
    table = result.segments.query("column == 'age'")
    limits = [tuple(map(int, label.split(" to "))) for label in table.segment]
    assert limits == sorted(limits)
    assert table.n.tolist() == [(LOG.age.between(*pair) & (LOG.arm == "B")).sum() for pair in limits]
    assert table.n.sum() == (LOG.arm == "B").sum()


def test_few_numbers_are_segments_in_numeric_order_before_empty_cells():
    log = ROWS[["arm", "spend"]].assign(discount=np.resize([0.5, -1, 0.25, np.nan, 10], len(ROWS)))
    labels = bs.analyze(log, reward="spend", by="discount").segments.segment
    assert labels.tolist() == ["-1.0", "0.25", "0.5", "10.0", "(empty)"]


def test_identifiers_are_not_binned():
    log = ROWS[["arm", "spend"]].assign(store_id=LOG.age, visit_id=range(len(LOG)))
    assert len(bs.analyze(log, reward="spend", by="store_id").segments) == 100
    with pytest.raises(bs.InputError, match=r"'visit_id'.*1,000"):
        bs.analyze(log, reward="spend", by=["store_id", "visit_id"])


def test_heterogeneity_is_found_only_in_the_column_that_has_it(result):
    scales = result.segments.groupby("column").heterogeneity_scale.first()
    assert scales.to_dict() == {"age": "neither", "device": "both"}
    assert "The effect on spend differs by device (p < 0.0001)." in " ".join(result.remarks())


def test_heterogeneity_of_two_segments_matches_the_z_test_of_the_interaction():
    rates = np.array([[2_000, 2_050], [2_010, 2_300]]) / 20_000
    z_score = np.diff(np.diff(rates).ravel())[0] / np.sqrt((rates * (1 - rates)).sum() / 20_000)
    pvalue = analyze_totals((2_000, 2_050), (2_010, 2_300)).segments.heterogeneity_pvalue[0]
    assert stats.norm.isf(pvalue / 2) == pytest.approx(z_score, rel=0.05)


@pytest.mark.parametrize(
    ("segments", "scale", "explanation"),
    [
        ([(400, 520), (6_000, 7_800)], "difference", "one relative lift on different base levels"),
        ([(400, 800), (6_000, 6_400)], "lift", "one difference on different base levels"),
    ],
)
def test_effect_that_is_constant_on_one_scale_is_no_heterogeneity(segments, scale, explanation):
    result = analyze_totals(*segments)
    assert result.segments.heterogeneity_pvalue.min() > 0.9
    assert set(result.segments.heterogeneity_scale) == {scale}
    assert explanation in " ".join(result.remarks())


def test_heterogeneity_needs_two_segments_with_events():
    result = analyze_totals((400, 520), (0, 0))
    assert (result.segments.heterogeneity_pvalue == 1).all()
    assert analyze_totals((400, 520)).segments.heterogeneity_scale[0] == "untested"


def test_metric_with_negative_means_is_tested_as_a_difference():
    log = ROWS.assign(spend=ROWS.spend - 21)
    assert bs.analyze(log, reward="spend", by="device").segments.heterogeneity_pvalue[0] < 1e-6


@pytest.mark.parametrize(
    "options",
    [
        {"strata": "region"},
        {"weights": "sampling_weight"},
        {"unit": "person"},
        {"reward": bs.Quantile("spend", 0.5)},
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.slow
def test_segment_equals_the_analysis_of_its_rows(options):
    columns = ["arm", "device", "age", "spend", *(name for name in options.values() if isinstance(name, str))]
    log = LOG[list(dict.fromkeys(columns))]
    options = {"reward": "spend", **options}
    table = bs.analyze(log, by=["age", "device"], **options).segments.query("segment == 'phone'")
    expected = bs.analyze(log[log.device == "phone"], **options).comparisons
    np.testing.assert_allclose(table[["difference", "lift"]], expected[["difference", "lift"]])
    assert np.log(table.pvalue.item()) == pytest.approx(np.log(expected.pvalue.item()), rel=0.2)


@pytest.mark.slow
def test_event_log_has_the_segments_of_its_units():
    users = LOG.drop_duplicates("person")[["person", "arm", "device", "age", "spend"]]
    options = {"unit": "person", "reward": "spend", "by": ["device", "age"]}
    joined = bs.analyze(users.drop(columns="spend"), events=users[["person", "spend"]], **options)
    pd.testing.assert_frame_equal(joined.segments, bs.analyze(users, **options).segments)


def test_sample_ratio_warning_names_the_column():
    log = ROWS[~((LOG.age < 25) & (LOG.arm == "B"))]
    result = bs.analyze(log, reward="spend", by=["device", "age"], ignore="age")
    assert "segment age = 18 to" in get_check(result, "segments").detail


def test_report_has_a_forest_plot_for_each_column_after_the_main_tables(result):
    content = build_analysis_document(result).blocks
    section = content[content.index(blocks.Heading("Segments")) :]
    assert blocks.Heading("Details") not in section
    figures = [block for block in section if isinstance(block, blocks.Figure)]
    assert [figure.options["column"] for figure in figures] == ["device", "age"]
    ax = bs.plots.segment_differences(result, column="age", most=3, ax=Figure().add_subplot())
    assert len(ax.get_yticklabels()) == 3


def test_tiny_segment_does_not_set_the_axis():
    log = ROWS.assign(device=["watch"] * 6 + [*ROWS.device[6:]])
    result = bs.analyze(log, reward="spend", by="device")
    left, right = bs.plots.segment_differences(result, ax=Figure().add_subplot()).get_xlim()
    assert -5 < left < result.segments.low[:3].min()
    assert result.segments.high[:3].max() < right < 8


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rare, 1,000 a segment", "rare, ramp from 2% to 50%"])
def test_rare_events_in_thirty_segments_hold_the_error_rate(name):
    log = benchmark.simulate_segment_totals(benchmark.SCENARIOS[name], 200, np.random.default_rng(0))
    rates = benchmark.summarize_findings(bs.analyze(log, experiment="log", by="segment", count="n"))
    assert_rate_at_most(rates["some segment"], 200)
    assert_rate_at_most(rates["heterogeneity"], 200)
    assert rates["interval contradicts p"] == 0


@pytest.mark.slow
def test_heterogeneity_holds_its_level_with_few_clusters():
    log = benchmark.simulate_store_rows(200, np.random.default_rng(0), is_binary=False)
    rates = benchmark.summarize_findings(bs.analyze(log, experiment="log", by="segment", unit="store"))
    assert_rate_at_most(rates["heterogeneity"], 200)
