"""The link from a row of the table of units to that unit's single events, for a quantile of events."""

from banditstats.data import sql
from banditstats.data.schema.fields import Field

# The column of the table of units that identifies a unit.
UNIT_KEY_FIELD = Field("(unit key)", "event_key")

_KEY_SEPARATOR = "\x1f"  # a control character, so that different keys cannot give the same text


def build_unit_key_sql(key_list: str) -> str:
    """Return SQL for `UNIT_KEY_FIELD`, given the comma-separated columns that identify a unit."""
    texts = [f"{column}::VARCHAR" for column in key_list.split(", ")]
    key = f" || {sql.quote_literal(_KEY_SEPARATOR)} || ".join(texts)
    return f"'<' || {key} || '>'"  # the brackets keep the parser of labels from trimming or converting it
