"""`personalise` on contexts that identify individuals or leak the reward."""

import hashlib
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import special

import banditstats as bs
from banditstats.cli import main
from banditstats.reporting.reproduction import build_reproduction_command

ROW_COUNT = 4_000


def build_identifier_log(format_value, distinct_count, column="contact"):
    rng = np.random.default_rng(0)
    index = rng.permutation(ROW_COUNT) % distinct_count
    is_treated = rng.random(ROW_COUNT) < 0.5
    reward = rng.random(ROW_COUNT) < np.where(is_treated == index % 2, 0.7, 0.3)
    values = list(map(format_value, index.tolist()))
    return pd.DataFrame({"arm": np.where(is_treated, "B", "A"), "reward": reward, column: values})


def build_order_log(seed, row_count=10_000):
    """B raises the order value and costs as much as it adds. Only `age` precedes assignment."""
    rng = np.random.default_rng(seed)
    is_treated = rng.random(row_count) < 0.5
    is_buyer = rng.random(row_count) < 0.1
    return pd.DataFrame(
        {
            "arm": np.where(is_treated, "B", "A"),
            "reward": is_buyer * rng.gamma(9, np.where(is_treated, 70, 50) / 9),
            "pages": rng.poisson(np.where(is_buyer, 9, 3)),
            "coupon": is_buyer & (rng.random(row_count) < 0.5),
            "age": rng.integers(18, 80, row_count),
        }
    )


def get_leakage_status(result):
    return result.checks.set_index("check").status["leakage"]


@pytest.mark.parametrize(
    ("format_value", "distinct_count", "column"),
    [
        ("person{}@example.com".format, 20, "contact"),
        ("Person <person{}@example.com>".format, ROW_COUNT, "contact"),
        ("person {}".format, ROW_COUNT, "contact"),
        ("person {}".format, 200, "Customer ID"),
        (lambda index: hashlib.sha256(bytes(index)).hexdigest(), 200, "contact"),
        ("192.0.2.{}".format, 200, "contact"),
        ("+1 (202) 555-0{:03}".format, 200, "contact"),
        (lambda index: 7_000_000 + index, ROW_COUNT, "session_id"),
    ],
    ids=["few e-mails", "e-mails", "unique text", "name", "hash", "IP address", "phone", "numeric"],
)
def test_identifier_is_rejected_without_its_values(format_value, distinct_count, column):
    log = build_identifier_log(format_value, distinct_count, column)
    with pytest.raises(bs.InputError, match="looks like an identifier") as error_info:
        bs.personalise(log, column)
    assert not any(str(value) in str(error_info.value) for value in set(log[column]))


def test_alias_of_unit_is_rejected():
    log = build_identifier_log("person {}".format, 200)
    with pytest.raises(bs.InputError, match="200 distinct values for 200 units"):
        bs.personalise(log.assign(user_id=log.contact), "contact")


@pytest.mark.parametrize(
    ("format_value", "distinct_count"),
    [
        ("city {}".format, 300),
        ("logo{}@2x.png".format, 4),
        ("123e4567-e89b-12d3-a456-{:012x}".format, 6),
        (float, ROW_COUNT),
    ],
    ids=["cities", "file names", "few UUIDs", "unique numbers"],
)
def test_attribute_is_accepted(format_value, distinct_count):
    assert bs.personalise(build_identifier_log(format_value, distinct_count), "contact").trusted


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("column", ["pages", "coupon"])
def test_post_treatment_context_fails_leakage_check(column, seed):
    result = bs.personalise(build_order_log(seed), ["age", column], cost={"B": 2})
    assert result.status == "no gain"
    assert f"The context {column!r} predicts" in result.headline


@pytest.mark.parametrize("seed", range(3))
def test_strong_pre_treatment_predictor_passes(seed):
    rng = np.random.default_rng(seed)
    score = rng.normal(size=ROW_COUNT)
    reward = rng.random(ROW_COUNT) < special.expit(1.5 * score - 2.5)  # an AUC of about 0.83
    log = pd.DataFrame({"arm": rng.choice(["A", "B"], ROW_COUNT), "reward": reward, "score": score})
    assert get_leakage_status(bs.personalise(log, "score")) == "pass"


@pytest.mark.slow
def test_confirmed_context_gives_gain_with_its_condition(tmp_path, capsys):
    path = tmp_path / "log.csv"
    build_order_log(0).to_csv(path, index=False)
    result = bs.personalise(path, "pages", pre_treatment="Pages", cost={"B": 2})
    assert result.status == "gain"
    assert result.headline.endswith("This holds only if you knew pages before each arm was chosen.")
    main(shlex.split(build_reproduction_command("personalise", result.settings, result.origin))[1:])
    assert "Personalising pays" in capsys.readouterr().out


def test_confirmation_covers_only_named_context():
    result = bs.personalise(build_order_log(0), ["age", "pages"], pre_treatment="age")
    assert get_leakage_status(result) == "fail"


def test_pre_treatment_must_name_a_context():
    with pytest.raises(bs.InputError, match="Unknown context in pre_treatment"):
        bs.personalise(build_order_log(0), "age", pre_treatment="pages")


def test_assign_parses_context_in_format_of_log():
    log = build_identifier_log(lambda index: ["13.05.2025", "25.05.2025"][index], 2, "signup")
    result = bs.personalise(log, "signup", time=False)
    assert list(result.assign({"signup": ["14.01.2025", "26.12.2025"]})) == ["A", "B"]
