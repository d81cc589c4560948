"""The word lists that suggest the role of a column or of an arm from its name."""

import re
from typing import NamedTuple


class RoleAliases(NamedTuple):
    """The column names that suggest one role. `names.is_role_alias` matches them.

    Attributes:
        primary: Names that assign the role whatever the column holds.
        secondary: Names that assign it only if no primary name is present and the values fit the role.
    """

    primary: tuple[str, ...]
    secondary: tuple[str, ...]


ROLE_ALIASES = {
    "arm": RoleAliases(
        primary=("arm", "variant", "group", "treatment"),
        secondary=(
            "variation", "experiment_group", "test_group", "ab_group", "variant_name", "variant_id",
            "variation_id", "variation_name", "treatment_group", "condition", "bucket", "version", "choice",
        ),
    ),
    "reward": RoleAliases(
        primary=("reward", "click", "converted", "outcome"),
        secondary=("conversion", "conversions", "clicks", "clicked", "success", "successes", "is_converted"),
    ),
    "time": RoleAliases(
        primary=("time", "timestamp", "date"),
        secondary=(
            "datetime", "day", "week", "ds", "dt", "event_time", "event_date", "event_timestamp",
            "created_at", "exposed_at", "assigned_at", "exposure_time", "first_exposure_time",
        ),
    ),
    "propensity": RoleAliases(
        primary=("propensity", "propensity_score"),
        secondary=(
            "probability", "prob", "pscore", "action_prob", "action_probability", "assignment_probability",
        ),
    ),
    "unit": RoleAliases(
        primary=("user_id",),
        secondary=(
            "visitor_id", "customer_id", "distinct_id", "user_pseudo_id", "client_id", "anonymous_id",
            "device_id", "member_id", "player_id", "account_id", "subject_id", "unit_id", "uid", "user",
        ),
    ),
}  # fmt: skip

# Columns such as propensity_A hold one arm's propensity.
PROPENSITY_PREFIX = "propensity"

# Names of a column of arrays with every arm's propensity, beside the aliases of the propensity itself.
PROPENSITY_ARRAY_ALIASES = (
    "variation_weights", "variant_weights", "arm_weights", "action_weights", "propensities", "probabilities",
    "probs", "variation_probabilities", "variant_probabilities", "arm_probabilities", "action_probabilities",
    "action_probs", "assignment_probabilities", "pmf",
)  # fmt: skip

# Names that assign the time if the log has no dates, and the values order its rows.
STEP_ALIASES = (
    "step", "round", "ts", "t", "iteration", "iter", "tick", "epoch", "seq", "sequence", "timestep",
    "step_number", "round_number", "sequence_number", "trial_number", "unix_time", "unix_timestamp",
    "epoch_time", "event_ts", "timestamp_ms", "ts_ms",
)  # fmt: skip

# These match the whole normalized name of a column that says which metric or experiment a row belongs to.
METRIC_COLUMN_PATTERN = re.compile(r"(metric|kpi|measure)(name|id|key|type|label)?")
EXPERIMENT_COLUMN_PATTERN = re.compile(
    r"(experiment|abtest|splittest)(name|id|key|slug|label)?|(exp|test)(name|id|key|slug)"
)
# These names mean a metric or an experiment in totals. In rows they often describe a single trial.
TOTALS_METRIC_COLUMN_PATTERN = re.compile(r"(event|goal|outcome|endpoint|variable)(name|type)?")
TOTALS_EXPERIMENT_COLUMN_PATTERN = re.compile(r"exp|test|study(name|id)?")

# Matches the whole normalized name of a column of trial counts.
COUNT_COLUMN_PATTERN = re.compile(
    r"(n|num|total|unique)?"
    r"(n|count|trials?|visitors|visits|users|sessions|impressions|views|pageviews|exposures|exposed"
    r"|sends|sent|recipients|participants|samples?|samplesize|size|total|customers)"
    r"(count)?"
)

# Matches the end of the casefolded name of an id column.
ID_COLUMN_PATTERN = re.compile(r"(^|[\W_])(id|index|unnamed.*)$")

# The normalized names of the columns of a reward table that are not arms.
ROUND_COLUMN_NAMES = ("round", "step", "time", "timestamp", "date", "index", "unnamed0")

# The header of the row names as written by write.csv, pandas and readr.
ROW_NAME_HEADERS = ("", "Unnamed: 0", "...1")

# Matches one word of an arm label.
ARM_WORD_PATTERN = re.compile(r"[abc]|(variant|variation|treatment|treated|test|arm|group|version)\w*")

# Labels of a control arm, in order of precedence.
CONTROL_LABELS = (
    "control", "controls", "controle", "controllo", "kontrolle", "kontrollgruppe", "kontroll", "kontrol",
    "kontrola", "controlegroep", "temoin", "testigo", "контроль", "对照", "对照组", "対照群",
    "baseline", "ctrl", "holdout", "placebo", "sham", "usual care", "standard care", "standard of care",
    "treatment as usual", "business as usual", "status quo", "waitlist", "wait list", "waiting list",
    "original", "old", "default", "current", "existing",
)  # fmt: skip

# First words of the label of an arm without treatment, such as "No e-mail".
UNTREATED_WORDS = ("no", "none", "without", "untreated")
