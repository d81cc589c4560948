"""The syntax of options whose values are calls: metrics, strategies and environments.

They stay text while the command line is parsed, since building them imports NumPy.
"""

import contextlib
import re
from collections.abc import Callable, Container, Mapping, Sequence

from banditstats.errors import InputError
from banditstats.options.syntax import Syntax, UnrepresentableError, format_each
lazy from banditstats.metrics.naming import (
    METRIC_TYPES,
    LabeledMetric,
    Rewards,
    parse_guardrail,
    parse_metric,
    to_labeled_metrics,
)
lazy from banditstats.options.descriptions import ENVIRONMENT_NAMES
lazy from banditstats.strategies.catalog import SCHEDULES, STRATEGIES, parse_strategy

# String literals are matched whole, so that a call inside one is skipped.
_STRING_OR_CALLED_NAME = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\b\w+(?=(\.\w+)?\()"""
# An environment's repr has one of these variable names in place of an in-memory table.
_IN_MEMORY_TABLE = r"\((table|contexts)\b|, means\b"


def _qualify_names(source: str, public_names: Container[str]) -> str:
    """Return `source` with the prefix `bs.` on each call of one of `public_names`."""
    return re.sub(
        _STRING_OR_CALLED_NAME,
        lambda match: f"bs.{match[0]}" if match[0] in public_names else match[0],
        source,
    )


def _format_list_source(items: Sequence[str]) -> str:
    return f"[{', '.join(items)}]"


def _format_dict_source(keys: Sequence[str], values: Sequence[str]) -> str:
    items = (f"{key}: {value}" for key, value in zip(keys, values, strict=True))
    return f"{{{', '.join(items)}}}"


def _is_metric_list(value: object) -> bool:
    """Return whether `value` holds labeled metrics, as in `analyze`. Other functions record column names."""
    return isinstance(value, list | tuple) and all(isinstance(item, LabeledMetric) for item in value)


def _format_metric(labeled: LabeledMetric, parse: Callable[[str], LabeledMetric]) -> str:
    """Return the text that `parse` converts back to `labeled`."""
    if type(labeled.metric) in METRIC_TYPES.values():
        # The explicit call is for a column such as "x=0.1", whose bare name would be parsed as a tolerance.
        for text in (str(labeled), str(labeled.metric)):
            with contextlib.suppress(InputError):
                if parse(text) == labeled:
                    return text
    raise UnrepresentableError(str(labeled))


def _format_metric_source(labeled: LabeledMetric) -> str:
    return _qualify_names(repr(labeled.metric), METRIC_TYPES)


def _format_rewards(rewards: Sequence[LabeledMetric]) -> list[str]:
    if not _is_metric_list(rewards):
        return format_each(rewards)
    return [_format_metric(reward, parse_metric) for reward in rewards]


def _format_rewards_source(rewards: Sequence[LabeledMetric]) -> str:
    if not _is_metric_list(rewards):
        return repr(rewards)
    sources = list(map(_format_metric_source, rewards))
    if not any(reward.label for reward in rewards):
        return _format_list_source(sources)
    labels = [repr(str(reward.label or reward)) for reward in rewards]
    return _format_dict_source(labels, sources)


def _format_guardrails(guardrails: Sequence[LabeledMetric]) -> list[str]:
    return [_format_metric(guardrail, parse_guardrail) for guardrail in guardrails]


def _format_guardrails_source(guardrails: Sequence[LabeledMetric]) -> str:
    sources = list(map(_format_metric_source, guardrails))
    if all(guardrail.tolerance is None for guardrail in guardrails):
        return _format_list_source(sources)
    return _format_dict_source(sources, [str(guardrail.tolerance) for guardrail in guardrails])


def _format_covariates(covariates: Rewards) -> list[str]:
    return [_format_metric(labeled, parse_metric) for labeled in to_labeled_metrics(covariates)]


def _format_covariates_source(covariates: object) -> str:
    if not isinstance(covariates, list | tuple) or all(isinstance(item, str) for item in covariates):
        return repr(covariates)
    return _format_list_source(
        [
            _format_metric_source(item) if isinstance(item, LabeledMetric) else repr(item)
            for item in covariates
        ]
    )


def _format_strategy(call: str, label: str | None = None) -> str:
    try:
        default_label = parse_strategy(call).label
    except InputError as error:
        raise UnrepresentableError(call) from error
    return call if label in (None, default_label) else f"{call} as {label}"


def _format_strategies(calls: object) -> list[str]:
    """Return the arguments for one strategy or its repr, or for a dict of label to repr."""
    if not isinstance(calls, Mapping):
        return [_format_strategy(str(calls))]
    return [_format_strategy(call, label) for label, call in calls.items()]


def _format_strategies_source(calls: object) -> str:
    public_names = {*STRATEGIES, *SCHEDULES}
    if not isinstance(calls, Mapping):
        return _qualify_names(str(calls), public_names)
    sources = [_qualify_names(call, public_names) for call in calls.values()]
    return _format_dict_source(list(map(repr, calls)), sources)


def _format_environment(call: str) -> list[str]:
    if call.partition("(")[0] not in ENVIRONMENT_NAMES or re.search(_IN_MEMORY_TABLE, call):
        raise UnrepresentableError(call)
    return [call]


def _format_environment_source(call: str) -> str:
    return _qualify_names(call, ENVIRONMENT_NAMES)


REWARD_CALLS = Syntax(format=_format_rewards, format_python=_format_rewards_source)
GUARDRAIL_CALLS = Syntax(format=_format_guardrails, format_python=_format_guardrails_source)
COVARIATE_CALLS = Syntax(format=_format_covariates, format_python=_format_covariates_source)
STRATEGY_CALLS = Syntax(
    format=_format_strategies,
    format_python=_format_strategies_source,
    toml_type=str | dict[str, object] | list[str | dict[str, object]],
)
ENVIRONMENT_CALL = Syntax(
    format=_format_environment, format_python=_format_environment_source, toml_type=str | dict[str, object]
)
