"""Contexts are parsed as the other columns of a log are."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.data.tables.contexts import parse_context_text, read_contexts

ROW_COUNT = 2_000


@pytest.fixture(scope="module")
def log():
    """Arm B is better for users who signed up in the second half of the year."""
    rng = np.random.default_rng(0)
    day = rng.integers(360, size=ROW_COUNT)
    is_b = np.arange(ROW_COUNT) % 2 == 1
    reward = rng.random(ROW_COUNT) < np.where(is_b == (day >= 180), 0.7, 0.2)
    signup = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame({"arm": np.where(is_b, "B", "A"), "reward": reward, "signup": signup, "day": day})


def personalise_on_values(log, values, **options):
    return bs.personalise(log[["arm", "reward"]].assign(value=values), "value", time=False, **options)


@pytest.mark.parametrize("date_format", ["%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
def test_personalise_gives_same_rules_for_text_and_typed_dates(log, date_format):
    expected = personalise_on_values(log, log.signup)
    result = personalise_on_values(log, log.signup.dt.strftime(date_format))
    assert result.status == "gain"
    assert list(result.rules.rule) == list(expected.rules.rule)


def test_ambiguous_date_context_is_rejected(log):
    dates = np.where(log.day < 180, "01/02/2024", "01/09/2024")
    with pytest.raises(bs.InputError, match=r"column 'value'.*dayfirst"):
        personalise_on_values(log, dates)
    assert personalise_on_values(log, dates, dayfirst=True).status == "gain"


@pytest.mark.parametrize("kind", ["many numbers", "few numbers", "dates"])
def test_invalid_context_value_is_reported_with_its_row(log, kind):
    values = {"many numbers": log.day, "few numbers": log.day // 90, "dates": log.signup}[kind].astype(str)
    with pytest.raises(bs.InputError, match=r"row 8, column 'value': 'unknown'"):
        personalise_on_values(log, values.mask(log.index == 7, "unknown"))


@pytest.mark.parametrize(
    "categories", [["1.10.12", "2.11.10"], ["10.15.20", "11.15.21"], ["1.2.3.0", "1.2.3.1"]]
)
def test_versions_are_categories(log, categories):
    result = personalise_on_values(log, np.take(categories, log.day // 180))
    assert list(result.binnings[0].categories) == categories


def test_rare_open_range_is_a_category(log):
    values = (log.day // 180).astype(str).mask(log.index == 7, "2+")
    assert personalise_on_values(log, values).binnings[0].categories == ("0", "1", "2+")


def test_assign_parses_dates(log):
    result = personalise_on_values(log, log.signup)
    assert list(result.assign({"value": ["01/28/2024", "11/02/2024"]})) == ["A", "B"]


def test_assign_parses_numbers_with_the_decimal_option(log):
    result = personalise_on_values(log, log.day * 10, decimal=",")
    assert list(result.assign({"value": ["900 €", "3.200 €"]})) == ["A", "B"]


@pytest.mark.parametrize("is_file", [False, True])
def test_context_table_is_parsed(tmp_path, is_file):
    table = pd.DataFrame(
        {"date": ["01/02/1970", "01/13/1970"], "spend": ["1.200,5 €", "3"], "plan": ["yes", "no"]}
    )
    table.to_csv(tmp_path / "contexts.csv", index=False)
    columns = read_contexts(tmp_path / "contexts.csv" if is_file else table)
    assert {name: column.tolist() for name, column in columns.items()} == {
        "date": [86_400, 12 * 86_400],
        "spend": [1_200.5, 3],
        "plan": ["yes", "no"],
    }


def test_contextual_rejects_ambiguous_numbers():
    with pytest.raises(bs.InputError, match=r"'1\.200' could have a decimal mark"):
        bs.Contextual({"spend": ["900", "1.200"]}, {"A": [0.1, 0.2], "B": [0.2, 0.1]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [("01/13/1970", 12 * 86_400), ("900 €", 900), ("1,5", 1.5), ("1.2.3", None), ("de", None)],
)
def test_single_context_value_is_parsed(text, expected):
    assert parse_context_text("value", text) == expected


@pytest.mark.slow
def test_agent_rejects_ambiguous_context_value():
    agent = bs.Agent(bs.LinUCB(), ["A", "B"])
    with pytest.raises(bs.InputError, match="is ambiguous"):
        agent.select(context={"signup": "01/02/2024"})
