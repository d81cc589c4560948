"""Find the table that each input reads, and tell a mistyped event from one that has not occurred."""

from collections.abc import Iterable, Sequence

from banditstats.data.events.survey import SurveyedTable
from banditstats.data.names import normalize_name
from banditstats.data.schema.lookup import merge_headers
from banditstats.errors import InputError, format_quoted_list, format_suggestion
from banditstats.metrics.events import EventInput

_MAX_KNOWN_EVENTS = 1_000
_MIN_TYPO_LENGTH = 4  # shorter names differ by one letter too often


def list_named_events(source: EventInput) -> tuple[str, ...]:
    """Return the events that `source` selects. It is empty if all are selected."""
    return source.steps or (() if source.event is None else (source.event,))


def select_table(surveys: Sequence[SurveyedTable], name: str, source: EventInput) -> int:
    """Return the index of the one table that has the column and the events of the input `name`.

    Raises:
        InputError: If no table has the columns, or several have the events too.
    """
    event_names = list_named_events(source)
    candidates = {
        index: survey
        for index, survey in enumerate(surveys)
        if source.table in (None, survey.table.key)
        and (source.column is None or name in survey.table.value_fields)
        and (not event_names or survey.table.has_event_column)
    }
    if not candidates:
        subject = "No table of events has a" if source.table is None else f"events[{source.table!r}] has no"
        beside = "" if source.column is None else f" beside {source.column!r}"
        raise InputError(
            f"{subject} column of event names{beside}, which {name} needs. Name that column with event."
        )
    if event_names and len(candidates) > 1:
        occurring = {
            index: survey
            for index, survey in candidates.items()
            if survey.occurring_events.intersection(event_names)
        }
        if not occurring:  # the value is 0 in any table
            return next(iter(candidates))
        complete = {
            index: survey
            for index, survey in occurring.items()
            if survey.occurring_events.issuperset(event_names)
        }
        candidates = complete or occurring
    if len(candidates) > 1:
        keys = format_quoted_list(str(survey.table.key) for survey in candidates.values())
        raise InputError(f"{name} could read the tables {keys}. Name one with the metric's table.")
    return next(iter(candidates))


def _list_deletions(text: str) -> set[str]:
    """Return `text` and each text that lacks one of its letters. Digits stay, since step_2 is not step_1."""
    return {text, *(text[:index] + text[index + 1 :] for index in range(len(text)) if text[index].isalpha())}


def _is_likely_typo(name: str, known_name: str) -> bool:
    """Return whether the names differ in case, punctuation, or one inserted, changed or moved letter."""
    key, known_key = normalize_name(name), normalize_name(known_name)
    if max(len(key), len(known_key)) < _MIN_TYPO_LENGTH:
        return bool(key) and key == known_key
    return not _list_deletions(key).isdisjoint(_list_deletions(known_key))


def _fetch_known_events(survey: SurveyedTable) -> list[str]:
    """Return the commonest events of the table, including those after `as_of`."""
    table = survey.table
    if not table.has_event_column:
        return []
    rows = table.parser.backend.fetch_rows(
        f"SELECT event FROM {table.relation} AS events WHERE event IS NOT NULL"
        f" GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {_MAX_KNOWN_EVENTS}"
    )
    return [str(event) for (event,) in rows]


def validate_absent_events(surveys: Sequence[SurveyedTable], event_names: Iterable[str]) -> None:
    """Raise `InputError` if one of `event_names`, which do not occur, resembles an event or a column."""
    known_events = [event for survey in surveys for event in _fetch_known_events(survey)]
    columns = [column for survey in surveys for column in merge_headers(survey.table.parser.tables).header]
    for event in event_names:
        if event in known_events:
            continue
        for known_names in (known_events, [column for column in columns if column != event]):
            if any(_is_likely_typo(event, known_name) for known_name in known_names):
                subject = f"{surveys[0].table.name} has" if len(surveys) == 1 else "The tables of events have"
                suggestion = format_suggestion(event, dict.fromkeys(known_names))
                raise InputError(f"{subject} no column or event {event!r}.{suggestion}")
