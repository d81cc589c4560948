"""A column of arrays with every arm's propensity."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.stats.matching import find_decisive_matching
from tests.data.source_kinds import IBIS, convert_table, read_columns
from tests.helpers import assert_same_analysis

ROW_COUNT = 1_500
RNG = np.random.default_rng(0)
IS_LOYAL = RNG.random(ROW_COUNT) < 0.5
WEIGHTS = np.where(IS_LOYAL[:, None], [0.125, 0.25, 0.625], [0.625, 0.25, 0.125])
ARM_INDEXES = (RNG.random((ROW_COUNT, 1)) > WEIGHTS.cumsum(axis=1)).sum(axis=1)
REWARDS = (RNG.random(ROW_COUNT) < np.where(IS_LOYAL, 0.4, 0.1)) * 1


def build_log(labels=(0, 1, 2), column="variation_weights", arrays=None):
    arrays = WEIGHTS.tolist() if arrays is None else arrays
    return pd.DataFrame({"variation": np.array(labels)[ARM_INDEXES], "reward": REWARDS, column: arrays})


@functools.cache
def analyze_separate_columns(labels=(0, 1, 2)):
    columns = {f"propensity_{label}": WEIGHTS[:, index] for index, label in enumerate(labels)}
    return bs.analyze(build_log(labels)[["variation", "reward"]].assign(**columns))


@pytest.mark.parametrize("source_kind", ["pandas", "polars", "parquet", "csv", "jsonl", IBIS])
def test_array_equals_one_column_for_each_arm(tmp_path, source_kind):
    result = bs.analyze(convert_table(build_log(), source_kind, tmp_path))
    assert result.columns["propensity"] == ["variation_weights"]
    assert result.design.method == "propensities"
    assert_same_analysis(result, analyze_separate_columns())


def test_notations_of_postgres_numpy_r_and_json_are_read():
    templates = itertools.cycle(["{{{},{},{}}}", "[{} {}  {} ]", "c({}, {}, {})", '["{}","{}","{}"]'])
    arrays = [template.format(*weights) for template, weights in zip(templates, WEIGHTS, strict=False)]
    assert_same_analysis(bs.analyze(build_log(arrays=arrays)), analyze_separate_columns())


@pytest.mark.parametrize(("source_kind", "labels"), [("jsonl", (1, 2, 3)), ("arrow", ("B", "C", "A"))])
def test_order_follows_from_numbers_or_assignments(tmp_path, source_kind, labels):
    source = convert_table(build_log(labels, "gewichte"), source_kind, tmp_path)
    assert_same_analysis(bs.analyze(source, propensity="gewichte"), analyze_separate_columns(labels))


@pytest.mark.parametrize("source_kind", ["csv", "jsonl"])
def test_array_under_any_name_is_used_only_if_it_predicts_the_arm(tmp_path, source_kind):
    log = build_log(column="allocation").assign(topics=WEIGHTS[::-1].tolist()).iloc[:, [0, 1, 3, 2]]
    assert read_columns(convert_table(log, source_kind, tmp_path))["propensity"] == ["allocation"]


def test_propensity_false_leaves_array_unused():
    assert "propensity" not in read_columns(build_log(), propensity=False)


def test_labels_rename_indexed_arms():
    result = bs.analyze(build_log(), labels={"0": "B", "1": "C", "2": "A"})
    assert_same_analysis(result, analyze_separate_columns(("B", "C", "A")))


def test_ambiguous_order_is_settled_by_labels():
    log = pd.DataFrame({"arm": ["old", "new"] * 50, "reward": 1, "probabilities": "[0.48, 0.52]"})
    with pytest.raises(bs.InputError, match=r"does not determine.*labels=\{'new': '0', 'old': '1'\}"):
        bs.analyze(log)
    assert read_columns(log, labels={"old": "0", "new": "1"})["propensity"] == ["probabilities"]
    assert read_columns(log.assign(probabilities="[0.5, 0.5]"))["propensity"] == ["probabilities"]


@pytest.mark.parametrize(
    ("array", "problem"),
    [
        ("[0.5, 0.5]", "has no element"),
        ("[0.5, 0.5, 0]", "propensity is 0"),
        ("[0.5, 0.5, 0.5]", "more than 1"),
        ("[0.5, 0.2, high]", "not a number"),
    ],
)
def test_invalid_array_is_reported_with_its_row(array, problem):
    log = build_log(arrays=list(map(str, WEIGHTS.tolist())))
    row_index = np.flatnonzero(ARM_INDEXES == 2)[0]
    log.loc[row_index, "variation_weights"] = array
    with pytest.raises(bs.InputError, match=f"row {row_index + 1},.*{problem}"):
        bs.analyze(log)


def test_text_label_among_indexes_is_reported_with_its_row():
    log = build_log(("0", "1", "2"))
    log.loc[6, "variation"] = "unknown"
    with pytest.raises(bs.InputError, match=r"row 7,.*'unknown' has no element"):
        bs.analyze(log)


def test_array_of_one_element_is_rejected(tmp_path):
    source = convert_table(build_log(arrays=WEIGHTS[:, :1].tolist()), "parquet", tmp_path)
    with pytest.raises(bs.InputError, match="must hold arrays of 2 to"):
        bs.analyze(source)


def test_labels_cannot_merge_elements():
    with pytest.raises(bs.InputError, match="to several elements"):
        bs.analyze(build_log(), labels={"2": "1"})


@pytest.mark.parametrize("seed", range(20))
def test_matching_equals_exhaustive_search(seed):
    scores = np.random.default_rng(seed).normal(size=(3, 4))
    orders = sorted(itertools.permutations(range(4), 3), key=lambda order: -scores[range(3), order].sum())
    margin = scores[range(3), orders[0]].sum() - scores[range(3), orders[1]].sum()
    assert find_decisive_matching(scores, 0.99 * margin) == list(orders[0])
    assert find_decisive_matching(scores, 1.01 * margin) is None
