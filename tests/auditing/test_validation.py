"""Logs and options that `audit` rejects."""

import pytest

import banditstats as bs
from tests.auditing.programs import create_ucb_policy, simulate_policy


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (lambda log: log.assign(arm=1), {}, "only the arm '1'"),
        (lambda log: log, {"arms": [1, 2]}, "which arms omits"),
        (lambda log: log.assign(n=5), {"count": "n"}, "a row for each decision"),
        (lambda log: log.assign(time=log.index.where(log.index != 4)), {}, "Decision 5"),
        (lambda log: log, {"ties": "last"}, "Unknown ties"),
        (lambda log: log, {"clock": "now"}, "Unknown clock"),
    ],
)
def test_invalid_input_is_rejected(transform, options, message):
    log = transform(simulate_policy(create_ucb_policy(), step_count=50))
    with pytest.raises(bs.InputError, match=message):
        bs.audit(log, bs.UCB1(), **options)
