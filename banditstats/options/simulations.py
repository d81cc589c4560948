"""The options of the commands that run simulations, or that read runs simulated elsewhere."""

from banditstats.options.call_syntax import ENVIRONMENT_CALL, STRATEGY_CALLS
from banditstats.options.common import BATCH, DECIMAL, DELAY, ENCODING, REPETITIONS, RNG, TABLE, TIES
from banditstats.options.declaration import Option, OptionGroup, Positional, declare_switch
from banditstats.options.syntax import BERNOULLI_RATES, CHECKPOINTS, GRID, MEANS, NUMBER, NUMBERS

STUDY_FILES = Positional("studies", "study files; options override their keys", "*", metavar="study.toml")
RUN_FILES = Positional("runs", "a long table, or a matrix of regret for each strategy", "+")

STRATEGIES = OptionGroup(
    [
        Option(
            "strategies",
            "such as thompson, 'UCB1(c=0.5)' or 'Greedy as label'; may repeat",
            STRATEGY_CALLS,
            "CALL",
            flags=("--strategy", "--strategies"),
            repeat="append",
        ),
        TIES,
        BATCH,
        DELAY,
        Option("workers", "the number of threads; by default one for each core", NUMBER, "N"),
        REPETITIONS,
        RNG,
    ]
)

STUDY = OptionGroup(
    [
        Option(
            "environment",
            "success rates: 0.02,0.05 or A=0.02,B=0.05",
            BERNOULLI_RATES,
            "RATES",
            flags=("--arms", "--means"),
        ),
        Option("environment", "such as 'Gaussian([1, 2], sd=3)'", ENVIRONMENT_CALL, "CALL"),
        Option("out_dir", "write each study's report to this directory, as HTML and PDF", metavar="DIR"),
    ]
)

FIXED_HORIZON = OptionGroup(
    [
        Option("horizon", "the number of steps in a run", NUMBER, "STEPS"),
        Option(
            "checkpoints",
            "the number of points on each curve, or their steps: 10,100,1000",
            CHECKPOINTS,
            "N|STEPS",
        ),
        Option("parameter", "sweep this parameter of one strategy"),
        Option("values", "the values to sweep", GRID, "X,Y,..."),
    ]
)

DOUBLING_HORIZON = OptionGroup([Option("max_horizon", "stop doubling the horizon here", NUMBER, "STEPS")])

_TRUE_MEANS_HELP = "the arms' true means: 0.02,0.05 or A=0.02,B=0.05"
_TRUE_ENVIRONMENT = Option(
    "environment", "for rewards other than 0 or 1: 'Gaussian([1, 2], sd=3)'", ENVIRONMENT_CALL, "CALL"
)

EXTERNAL_RUNS = OptionGroup(
    [
        Option("means", _TRUE_MEANS_HELP, MEANS, "MEANS", flags=("--means", "--arms")),
        _TRUE_ENVIRONMENT._replace(python_keyword="means"),
        Option("regret", "the matrices hold regret, and not rewards", takes_value="never"),
    ]
)

RUN_READING = OptionGroup(
    title="reading the runs",
    options=[
        declare_switch("cumulative", "regret is cumulative, and not per step"),
        declare_switch("realised", "regret is computed from the observed rewards"),
        declare_switch("transpose", "a matrix has a run in each row"),
        Option("steps", "the steps of a matrix's rows, if they are checkpoints", NUMBERS, "10,100,..."),
        TABLE,
        Option("sheet", "the sheet of a workbook"),
        DECIMAL,
        ENCODING,
    ],
)

PARITY = OptionGroup(
    [
        Option(
            "r_file",
            "check the R function in this file; needs --strategy",
            metavar="FILE",
            is_input_path=True,
        ),
        Option("strategy", "such as ucb1; alone, it checks only that strategy", STRATEGY_CALLS, "CALL"),
        Option("function", "the R function if there are several, or select,update[,init]", metavar="NAME"),
        Option(
            "runs",
            "runs of --strategy simulated elsewhere; needs --arms, not R",
            metavar="FILE",
            repeat="append",
            is_input_path=True,
        ),
        Option("arms", _TRUE_MEANS_HELP, MEANS, "MEANS", flags=("--arms", "--means")),
        _TRUE_ENVIRONMENT._replace(python_keyword="arms"),
        Option("label", "the strategy whose runs to compare, if the file has several"),
        TIES._replace(help="the tie-breaking rule of the runs; by default either passes", default=None),
        BATCH,
        DELAY,
        REPETITIONS,
        RNG,
    ]
)
