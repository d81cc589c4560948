"""Numbers in any locale's format are parsed correctly or rejected."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.data.schema.sample import SAMPLE_ROWS

EUROS = {"A": ["900 €", "950 €"], "B": ["1.200 €", "1.350 €"]}


class Locale(NamedTuple):
    decimal: str
    grouping: str
    amount_template: str


LOCALES = {
    "en_US": Locale(".", ",", "${}"),
    "en_IN": Locale(".", ",", "₹{}"),
    "de_CH": Locale(".", "’", "CHF {}"),
    "de_DE": Locale(",", ".", "{} €"),
    "pt_BR": Locale(",", ".", "R$ {}"),
    "fr_FR": Locale(",", "\u202f", "{}\u00a0€"),
    "sv_SE": Locale(",", "\u00a0", "{} SEK"),
    "C": Locale(".", "", "{}"),
}


def format_number(value, locale_name, decimal_places):
    integer, _, fraction = f"{abs(value):,.{decimal_places}f}".partition(".")
    if locale_name == "en_IN" and len(integer) == len("123,456"):
        integer = f"{integer[0]},{integer[1:]}"
    locale = LOCALES[locale_name]
    text = integer.replace(",", locale.grouping) + (locale.decimal + fraction if fraction else "")
    return f"-{text}" if value < 0 else text


def build_log(rewards_by_arm, **columns):
    rows = [(arm, reward) for arm, rewards in rewards_by_arm.items() for reward in rewards]
    return pd.DataFrame(rows, columns=["arm", "reward"]).assign(**columns)


def write_log(directory, log, separator=","):
    path = directory / "log.csv"
    log.to_csv(path, sep=separator, index=False)
    return path


def get_means(source, **options):
    return list(bs.analyze(source, **options).arms["mean"])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("locale_name", LOCALES)
@pytest.mark.slow
def test_locale_format_is_parsed_correctly_or_rejected_only_if_ambiguous(tmp_path, locale_name, seed):
    rng = np.random.default_rng([seed, list(LOCALES).index(locale_name)])
    locale = LOCALES[locale_name]
    decimal_places = int(rng.choice([0, 0, 2, 3]))
    low, high = [(0, 2), (1, 999), (500, 5_000), (1_000, 999_000)][rng.integers(4)]
    values = rng.uniform(low, high, 8).round(decimal_places) * rng.choice([1, 1, -1], 8)
    template = rng.choice(["{}", locale.amount_template])
    texts = [template.format(format_number(value, locale_name, decimal_places)) for value in values]
    path = write_log(tmp_path, build_log({"A": texts[:4], "B": texts[4:]}), rng.choice(list(",;\t|")))
    magnitudes = np.abs(values)
    is_grouped_integer = decimal_places == 0 and locale.grouping in (".", ",") and magnitudes.max() >= 1_000
    is_three_decimals = decimal_places == 3 and magnitudes.min() >= 1 and magnitudes.max() < 1_000
    has_lakh = locale_name == "en_IN" and magnitudes.max() >= 100_000
    has_other_grouping = locale.grouping not in (".", ",") and magnitudes.max() >= 1_000
    options = {}
    if (is_grouped_integer and not has_lakh) or (is_three_decimals and not has_other_grouping):
        with pytest.raises(bs.InputError, match="decimal="):
            bs.analyze(path)
        options = {"decimal": locale.decimal}
    assert get_means(path, **options) == pytest.approx([values[:4].mean(), values[4:].mean()])


@pytest.mark.parametrize("separator", [",", "\t", ";", None])
@pytest.mark.parametrize("suffix", [" €", ""])
def test_point_before_three_digits_is_rejected_and_decimal_comma_is_suggested(tmp_path, separator, suffix):
    log = build_log({"A": [f"900{suffix}", f"950{suffix}"], "B": [f"1.200{suffix}", f"1.350{suffix}"]})
    source = write_log(tmp_path, log, separator) if separator else log
    with pytest.raises(bs.InputError, match=r"row 3.*'1\.200.*decimal=") as error:
        bs.analyze(source)
    assert get_means(source, **error.value.cure) == [925, 1_275]


def test_decimal_point_in_propensity_does_not_determine_amount_format(tmp_path):
    path = write_log(tmp_path, build_log(EUROS, propensity=0.5))
    with pytest.raises(bs.InputError, match="decimal="):
        bs.analyze(path)
    assert get_means(path, decimal=",") == pytest.approx([925, 1_275])


def test_decimal_point_in_other_column_disambiguates_fixed_three_decimals(tmp_path):
    log = build_log({"A": ["1.200", "1.400"], "B": ["2.125", "2.375"]}, propensity=0.5)
    assert get_means(write_log(tmp_path, log)) == pytest.approx([1.3, 2.25])


@pytest.mark.parametrize("first_value", ["0.125", "1.25e-01", "1.250e-01"])
def test_unambiguous_value_disambiguates_its_column(tmp_path, first_value):
    log = build_log({"A": [first_value, "1.250"], "B": ["2.000", "3"]})
    assert get_means(write_log(tmp_path, log)) == [0.6875, 2.5]


def test_ambiguous_count_is_rejected(analyse):
    text = "arm,reward,n\nA,1,900\nB,1,2.000\n"
    with pytest.raises(bs.InputError, match=r"'2\.000'.*decimal="):
        analyse(text, count="n")
    assert list(analyse(text, count="n", decimal=",").arms.n) == [900, 2_000]


def test_ambiguous_value_outside_sample_is_rejected(analyse):
    with pytest.raises(bs.InputError, match=r"row 10,001.*'1\.200'.*decimal="):
        analyse("arm,reward\n" + "A,900\nB,950\n" * SAMPLE_ROWS + "B,1.200\n")


def test_value_outside_sample_disambiguates_sample(analyse):
    result = analyse("arm,reward\n" + "A,1.250\nB,2.500\n" * SAMPLE_ROWS + "B,2.5\n")
    assert list(result.arms["mean"]) == [1.25, 2.5]


def test_reward_table_rejects_ambiguous_value(tmp_path):
    path = write_log(tmp_path, pd.DataFrame(EUROS))
    with pytest.raises(bs.InputError, match=r"row 1.*column 'B'.*decimal="):
        bs.RewardTable(path)
    assert bs.RewardTable(path, decimal=",").rewards.tolist() == [[900, 1_200], [950, 1_350]]


def test_reward_table_keeps_column_order_of_text_and_typed_columns():
    table = pd.DataFrame({"A": ["1,5", "2"], "B": [3.0, 4.0], "C": ["5", "6"], "D": [True, False]})
    assert bs.RewardTable(table).rewards.tolist() == [[1.5, 3, 5, 1], [2, 4, 6, 0]]
