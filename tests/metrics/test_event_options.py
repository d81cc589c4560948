"""Metrics on events: their arguments, names and text forms, and the request that they make."""

import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import banditstats as bs
from banditstats.analysis.request import build_request
from banditstats.analysis.specs import build_metric_specs
from banditstats.metrics.events import EventInput
from banditstats.metrics.naming import METRIC_TYPES, parse_metric
from banditstats.metrics.windows import Window, to_window

DAY = 86_400
EVENT_OPTIONS = {"events": "events.csv", "event": "event"}
FUNNEL = bs.Funnel(["view", "cart", "buy"])
RETENTION = bs.Conversion("session", window=("7d", "8d"))


def build_specs(**options):
    request = build_request(EVENT_OPTIONS | options)
    columns = {name: name for name in request.options.rewards}
    return build_metric_specs(columns, request.rewards, request.guardrails, request.settings)


@pytest.mark.parametrize(
    ("choice", "expected", "looks_back"),
    [
        ("7d", (0, 7 * DAY), False),
        ("-14d", (-14 * DAY, 0), True),
        (("7d", "8d"), (7 * DAY, 8 * DAY), False),
        (["-2w", "-36h"], (-14 * DAY, -1.5 * DAY), True),
        (("-1d", "0d"), (-DAY, 0), True),
        (("-1d", "1d"), (-DAY, DAY), False),
        (datetime.timedelta(days=-2), (-2 * DAY, 0), True),
        ((datetime.timedelta(0), datetime.timedelta(seconds=90.5)), (0, 90.5), False),
        (-5, (-5, 0), True),
        (("2", 3.5), (2, 3.5), False),
    ],
)
def test_window_is_measured_from_the_assignment(choice, expected, looks_back):
    window = to_window(choice)
    assert window.compute_bounds(has_dates=window.has_units) == expected
    assert window.looks_back == looks_back


def test_only_a_positive_length_includes_its_end():
    assert [to_window(choice).includes_end for choice in ("7d", (0, "7d"), "-7d")] == [True, False, False]


@pytest.mark.parametrize(
    ("create_metric", "message"),
    [
        (lambda: bs.Mean("x", window="soon"), "window must be a length"),
        (lambda: bs.Mean("x", window=True), "window must be a length"),
        (lambda: bs.Mean("x", window=("1d", 8)), "window must be a length"),
        (lambda: bs.Mean("x", window=("1d", "2d", "3d")), "window must be a length"),
        (lambda: bs.Count("x", window=("8d", "7d")), "must end after it starts"),
        (lambda: bs.Count("x", window=0), "must end after it starts"),
        (lambda: bs.Conversion(["a", "b"]), "event of Conversion must be one name"),
        (lambda: bs.Funnel("view"), "list of events"),
        (lambda: bs.Funnel(["view", None]), "Each step of Funnel"),
        (lambda: bs.Quantile("x", 0.5, per="user"), "per of Quantile"),
        (lambda: bs.Quantile(bs.Count("x"), 0.5), "name of one column"),
        (lambda: bs.Ratio(bs.Quantile("x", 0.5), "y"), "Ratio divides"),
        (lambda: parse_metric("Mean(x, windw=7d)"), "Did you mean 'window'"),
        (lambda: parse_metric("Count(x, cap=0.9)"), "parameter of Count 'cap'"),
        (lambda: parse_metric("Funnel(view, cart)"), r"Funnel\(\[view, cart, purchase\]\)"),
    ],
)
def test_invalid_metric_is_rejected(create_metric, message):
    with pytest.raises(bs.InputError, match=message):
        create_metric()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (EVENT_OPTIONS | {"covariates": bs.Count("buy")}, "does not look back"),
        (EVENT_OPTIONS | {"covariates": bs.Count("buy", window=("-7d", "1h"))}, "does not look back"),
        (EVENT_OPTIONS | {"covariates": bs.Ratio("x", "y", window="-7d")}, "not supported"),
        ({"events": "events.csv", "reward": FUNNEL}, "Name that column with event"),
        ({"events": "events.csv", "reward": bs.Count(table="orders")}, "Pass events as a dict"),
        ({"events": {"orders": "o.csv"}, "reward": bs.Count(table="order")}, "Did you mean 'orders'"),
        ({"events": {}}, "a name for each table"),
        ({"reward": ["x", bs.Mean("x", window="1d")]}, "x reads single rows"),
    ],
)
def test_invalid_request_is_rejected(options, message):
    with pytest.raises(bs.InputError, match=message):
        build_request(options)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    name=st.text("ab ,='\"()[]", min_size=1, max_size=6) | st.sampled_from(["None", "Count(x)", "window=1"]),
    window=st.sampled_from([None, "7d", "-14d", (0, "1d"), ("7d", "8d"), 5, (-2.5, 3)]),
)
def test_metric_round_trips_through_text_and_source(name, window):
    for metric in (
        bs.Mean(name, event=name, window=window, table=name),
        bs.Conversion(window=window, table=name),
        bs.Quantile(name, 0.5, per="unit", window=window),
        bs.Ratio(name, bs.Funnel([name, "b"], window=window), cap=0.9),
    ):
        assert parse_metric(str(metric)).metric == metric
        assert eval(repr(metric), {name: getattr(bs, name) for name in METRIC_TYPES}) == metric


def test_quotes_are_optional_on_the_command_line():
    assert parse_metric("Conversion(session, window=(7d, 8d))").metric == RETENTION
    assert parse_metric("Funnel(['view', cart, buy])").metric == FUNNEL


def test_ratio_passes_its_selection_to_operands_without_their_own():
    ratio = bs.Ratio("revenue", bs.Count("view", window="1d"), event="buy", window=("1d", "2d"))
    assert [metric_input.event_input for metric_input in ratio.inputs] == [
        EventInput("sum", "revenue", "buy", Window("1d", "2d")),
        EventInput("count", None, "view", Window(0, "1d", includes_end=True)),
    ]


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        (FUNNEL, ["Funnel([view, cart, buy])", "Funnel([view])", "Funnel([view, cart])"]),
        ({"x": "x", "order": FUNNEL}, ["x", "order: view", "order: view > cart", "order"]),
    ],
)
def test_last_step_of_a_funnel_comes_first_only_if_it_decides(reward, expected):
    assert [spec.name for spec in build_specs(reward=reward)] == expected


@pytest.mark.parametrize(
    "choice", [RETENTION, "Conversion(session, window=('7d', '8d'))", 'Conversion("session",window=(7d,8d))']
)
@pytest.mark.parametrize("reward", [["x", RETENTION], {"x": "x", "retention": RETENTION}])
def test_options_find_a_reward_by_its_call(reward, choice):
    specs = build_specs(reward=reward, guardrails={choice: 0.02}, minimize=[choice])
    assert [(spec.tolerance, spec.sign) for spec in specs] == [(None, 1), (0.02, -1)]


def test_event_that_is_named_like_a_cost_needs_a_direction():
    specs = build_specs(reward=[bs.Mean("amount", event="refund"), bs.Mean("amount", event="buy")])
    assert [spec.is_direction_ambiguous for spec in specs] == [True, False]


@pytest.mark.parametrize(
    ("per", "options", "expected"),
    [
        (None, EVENT_OPTIONS, ["values"]),
        ("unit", EVENT_OPTIONS, []),
        (None, EVENT_OPTIONS | {"per": "unit"}, []),
        ("event", EVENT_OPTIONS | {"per": "unit"}, ["values"]),
        ("event", {}, []),
    ],
)
def test_quantile_reads_single_events_by_default(per, options, expected):
    request = build_request(options | {"reward": bs.Quantile("x", 0.5, per=per)})
    assert [event_input.reduction for event_input in request.options.event_inputs.values()] == expected
