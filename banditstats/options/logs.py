"""The options of the commands that read an experiment's log."""

from banditstats.options.call_syntax import COVARIATE_CALLS, GUARDRAIL_CALLS, REWARD_CALLS, STRATEGY_CALLS
from banditstats.options.common import BATCH, DECIMAL, DELAY, ENCODING, REPETITIONS, RNG, TABLE, TIES
from banditstats.options.declaration import Negation, Option, OptionGroup, Positional, declare_switch
from banditstats.options.event_syntax import EVENT_TABLES, TIME, WINDOW
from banditstats.options.syntax import DURATION, FLOAT, INTEGER, LABELS, NUMBER, NUMBERS, RENAMES, WEIGHTS


def _declare_column(name: str, description: str) -> Option:
    return Option(name, description, metavar="COLUMN")


def _declare_inferred_column(name: str, description: str) -> Option:
    """Return the option for a column that is inferred from its name unless `--no-name` is given."""
    negation = Negation(f"--no-{name}", f"ignore any {name} column")
    return Option(name, description, metavar="COLUMN", negation=negation)


def _declare_columns(name: str, description: str) -> Option:
    return Option(name, f"{description}; may repeat", metavar="COLUMN", repeat="append")


def _declare_context(description: str) -> Option:
    return _declare_columns("context", description)._replace(syntax=COVARIATE_CALLS)


def _declare_direction(name: str, better_direction: str) -> Option:
    description = f"{better_direction} is better, for every reward or for the one named"
    return Option(name, description, metavar="COLUMN", takes_value="optional", repeat="append")


LOG = Positional(
    "log", "files, globs or directories; - for standard input; or counts such as A=120/1000", "+"
)
_PER = Option("per", "average the rows of a unit, or sum them first", choices=("row", "unit"))
_MINIMIZE = Option(
    "minimize", "less is better", takes_value="never", negation=Negation("--no-minimize", "more is better")
)
_IGNORE = _declare_columns("ignore", "a column that the arm itself changes, which is not screened")
_STRATA = _declare_columns("strata", "compare arms only within this column's values")
_COVARIATES = Option(
    "covariates",
    "a column known before assignment, or a metric such as 'Mean(spend, window=-14d)'; may repeat",
    COVARIATE_CALLS,
    metavar="COLUMN",
    flags=("--covariates", "--covariate"),
    repeat="append",
)

COLUMNS = OptionGroup(
    title="columns (common names are inferred without these)",
    options=[
        _declare_column("arm", "the arm labels"),
        Option(
            "reward",
            "a column, or a metric such as 'Ratio(spend, Count(order))'; analyze takes several",
            REWARD_CALLS,
            "COLUMN",
            repeat="append",
        ),
        _declare_inferred_column("time", "dates or step numbers"),
        _declare_inferred_column("propensity", "the probability of the chosen arm"),
        _declare_inferred_column("unit", "the id of the unit that a row belongs to, such as a user"),
        _declare_inferred_column("count", "the trials in each row; the reward holds their successes"),
        declare_switch("cumulative", "the counts are running totals"),
    ],
)

LOG_READING = OptionGroup(
    title="reading the log",
    options=[
        Option("split", "the planned fixed allocation: equal, A=90,B=10, or just fixed", WEIGHTS),
        Option("ordered", "the rows are in time order", takes_value="never"),
        Option("where", "keep only the rows that meet this SQL condition", metavar="CONDITION"),
        Option("missing", "how to treat a missing reward", choices=("drop", "zero")),
        Option(
            "labels",
            "rename an arm; OLD= excludes it",
            RENAMES,
            "OLD=NEW",
            flags=("--label",),
            repeat="merge",
        ),
        DECIMAL,
        Option(
            "dayfirst",
            "01/02/2026 is the first of February",
            takes_value="never",
            negation=Negation("--monthfirst", "01/02/2026 is the second of January"),
        ),
        ENCODING,
        Option("sheet", "the sheet of a workbook; if it repeats, each may be an arm", repeat="append"),
        TABLE,
    ],
)

EVENTS = OptionGroup(
    title="events",
    options=[
        _declare_column("event", "the event type; a reward may name one of its values"),
        Option(
            "events",
            "a table of events, summed for each unit of the log; with names, several tables",
            EVENT_TABLES,
            "[NAME=]FILE",
            repeat="append",
            is_input_path=True,
        ),
        Option("window", "how long after assignment a unit's events count: 7d, or a range: 7d,8d", WINDOW),
        Option("as_of", "when observation ended; later rows are left out", TIME, "TIME"),
    ],
)

ANALYSIS = OptionGroup(
    title="analysis",
    options=[
        Option("control", "the arm to compare with", metavar="ARM"),
        _IGNORE,
        _COVARIATES,
        _declare_column("mean", "with --count, the mean reward of each row"),
        _declare_column("sd", "with --mean, the standard deviation within each row"),
        _declare_column("variance", "with --mean, the variance within each row"),
        Option("trigger", "keep only the units with this event, from then on", metavar="EVENT"),
        Option("washout", "in a switchback, how long after each switch to leave out, such as 10m", DURATION),
        _STRATA,
        _declare_column("weights", "sampling weights"),
        _declare_columns("by", "the segments"),
        _declare_column("experiment", "separates unrelated experiments"),
        _PER,
        Option("margin", "the equivalence margin: the largest difference that does not matter", FLOAT),
        Option("noninferiority", "ship if this relative loss is ruled out, such as 0.02", FLOAT, "LOSS"),
        Option("prior", "a Beta prior for 0/1 rewards", NUMBERS, "A,B"),
        Option(
            "guardrails",
            "a metric that must not get worse, or not by this relative loss; may repeat",
            GUARDRAIL_CALLS,
            "METRIC[=LOSS]",
            flags=("--guardrails", "--guardrail"),
            repeat="append",
        ),
        Option("lift_prior", "a prior that corrects the lift for the winner's curse", NUMBERS, "MEAN,SD"),
        Option(
            "monitoring",
            "use always-valid intervals; the planned total of trials gives more power",
            NUMBER,
            "TRIALS",
            takes_value="optional",
        ),
        _declare_direction("minimize", "less"),
        _declare_direction("maximize", "more"),
        Option("allocation", "write the next batch's traffic allocation as CSV", metavar="FILE"),
        Option("floor", "the minimum share of an arm in that file", FLOAT),
    ],
)

EVALUATION = OptionGroup(
    [
        Option("policy", "uniform, an arm, A=0.9,B=0.1, or a column", WEIGHTS, is_required=True),
        _declare_context("a feature of the reward model"),
        _IGNORE,
        _STRATA,
    ]
)

PERSONALISATION = OptionGroup(
    [
        _declare_context("a column known before assignment")._replace(is_required=True),
        _declare_columns("pre_treatment", "confirm that this context was recorded before assignment"),
        Option("cost", "the cost of a trial, in the reward's units", WEIGHTS, "ARM=COST,..."),
        _IGNORE,
        _STRATA,
        _MINIMIZE,
        _PER,
        RNG,
    ]
)

REPLAY = OptionGroup(
    [
        _declare_context("a column that the strategies observe"),
        _IGNORE,
        _STRATA,
        Option(
            "rejection_level",
            "a value above the smallest propensity matches more rows at the risk of bias",
            FLOAT,
            "PROPENSITY",
        ),
    ]
)

PLANNING = OptionGroup(
    [
        Option("base_rate", "the control's rate", FLOAT),
        Option("mean", "the control's mean, for rewards other than 0 or 1", FLOAT),
        Option("sd", "the standard deviation of such rewards", FLOAT),
        _COVARIATES,
        _PER,
        Option("daily", "the total number of trials a day", NUMBER, "N"),
        Option(
            "past",
            "a past log, like the positional argument",
            metavar="FILE",
            flags=("--log",),
            repeat="append",
            is_input_path=True,
        ),
        Option("lift", "the minimum detectable effect, as a relative change: 0.1 for 10%%", FLOAT),
        Option("difference", "the minimum detectable effect, as an absolute change", FLOAT),
        Option("noninferiority", "size the test to rule out this relative loss, such as 0.02", FLOAT, "LOSS"),
        _MINIMIZE,
        Option("sample_size", "the number of trials in each arm", NUMBER, "N"),
        Option("power", "0.8 unless it is solved for", FLOAT),
        Option("arms", "the number of arms, including the control", INTEGER, "N"),
        Option("floor", "the minimum share of an arm under Thompson sampling", FLOAT),
        REPETITIONS,
        RNG,
    ]
)

AUDIT = OptionGroup(
    [
        Option("strategy", "such as thompson or 'UCB1(c=2)'", STRATEGY_CALLS, "CALL", is_required=True),
        Option("arms", "all arms, in the audited program's order", LABELS, "A,B,...", repeat="extend"),
        Option(
            "repetition",
            "identifies the independent run of each row",
            metavar="COLUMN",
            negation=Negation("--no-repetition", "the log is one run"),
        ),
        Option(
            "agent",
            "identifies the agent of each row; each is audited separately",
            metavar="COLUMN",
            negation=Negation("--no-agent", "all rows are from one agent"),
        ),
        TIES._replace(help="check the tie-breaking rule too", default=None),
        BATCH,
        DELAY,
        Option("warmup", "exclude this many steps at the start of a run from the test", NUMBER, "STEPS"),
        Option("horizon", "the number of steps that the program planned for", NUMBER, "STEPS"),
        Option("clock", "whether t includes the current step", choices=("completed", "current")),
        Option("tolerance", "scores that differ by less count as tied", FLOAT),
        _declare_columns("context", "a column that the strategy observed"),
        Option(
            "population", "the table of contexts that set their scales", metavar="FILE", is_input_path=True
        ),
        Option("save_log", "write the log with its propensities as CSV", metavar="FILE"),
    ]
)
