"""The inference of the control arm, and roles that must not be inferred."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main


@pytest.mark.parametrize(
    "control",
    [
        "placebo",
        "Sham surgery",
        "usual care",
        "UsualCare",
        "Kontrolle",
        "témoin",
        "controle",
        "Contrôle",
        "wait-list",
    ],
)
def test_control_is_recognized_by_name(control):
    result = bs.analyze({"active drug": (30, 300), control: (60, 300)})
    assert result.comparisons.versus[0] == control


def test_email_column_is_never_inferred_as_arm():
    log = pd.DataFrame({"contact": [f"person{index % 8}@example.com" for index in range(400)]})
    log["converted"] = np.arange(400) % 3 == 0
    with pytest.raises(bs.InputError, match="no arm column") as caught:
        bs.analyze(log)
    assert "@" not in str(caught.value)


def test_arbitrary_candidate_gets_no_example_command(tmp_path, capsys):
    log = pd.DataFrame({"arm": ["A", "B"] * 50, "age": np.arange(100) % 40, "zip": np.arange(100) % 7})
    log.to_csv(tmp_path / "log.csv", index=False)
    assert main(["analyze", str(tmp_path / "log.csv"), "--no-count"]) == 2
    message = capsys.readouterr().err
    assert "could be the reward" in message
    assert "For example" not in message
