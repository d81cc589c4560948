"""The commands, and the options that each one takes."""

from banditstats.options import logs, simulations
from banditstats.options.common import CLUSTER, ESTIMATION, JSON, OUTPUT, REPETITIONS, RNG, VERBOSE
from banditstats.options.declaration import Command, Option, OptionGroup, Positional
from banditstats.options.syntax import FLOAT

_LOG_OPTIONS = (logs.COLUMNS, logs.LOG_READING, logs.EVENTS)
_DEMO_DIRECTORY = Option("out_dir", "the output directory (default: out)", metavar="DIR")
_AA_TESTS = OptionGroup(
    [
        REPETITIONS._replace(help="the number of copies; 200 by default"),
        Option("lift", "also measure the power for this relative change: 0.1 for 10%%", FLOAT),
        RNG,
    ]
)
# A/A tests take one experiment, and allocate no traffic.
_AA_ANALYSIS = logs.ANALYSIS._replace(
    options=[
        option for option in logs.ANALYSIS.options if option.name not in ("experiment", "allocation", "floor")
    ]
)

_COMMANDS = (
    Command(
        name="demo",
        summary="see pooling pick the wrong arm, and logarithmic regret overtake linear",
        positional=None,
        groups=[OptionGroup([_DEMO_DIRECTORY, VERBOSE])],
    ),
    Command(
        name="analyze",
        summary="find the best arm in an experiment's log",
        positional=logs.LOG,
        groups=[*_LOG_OPTIONS, logs.ANALYSIS, ESTIMATION, CLUSTER, OUTPUT],
        functions=("analyze",),
    ),
    Command(
        name="aa",
        summary="measure the false-winner rate and the power of analyze on your own log",
        positional=logs.LOG,
        groups=[_AA_TESTS, *_LOG_OPTIONS, _AA_ANALYSIS, ESTIMATION, CLUSTER, OUTPUT],
        functions=("simulate_aa_tests",),
    ),
    Command(
        name="simulate",
        summary="compare strategies over many repetitions",
        positional=simulations.STUDY_FILES,
        groups=[
            simulations.STUDY,
            simulations.FIXED_HORIZON,
            simulations.STRATEGIES,
            ESTIMATION,
            CLUSTER,
            OUTPUT,
        ],
        functions=("simulate", "sweep", "explain"),
    ),
    Command(
        name="growth",
        summary="tell linear from logarithmic regret",
        positional=simulations.STUDY_FILES,
        groups=[
            simulations.STUDY,
            simulations.DOUBLING_HORIZON,
            simulations.STRATEGIES,
            ESTIMATION,
            CLUSTER,
            OUTPUT,
        ],
        functions=("regret_growth",),
    ),
    Command(
        name="replay",
        summary="see what learning strategies would have earned on a log",
        positional=logs.LOG,
        groups=[*_LOG_OPTIONS, logs.REPLAY, simulations.STRATEGIES, ESTIMATION, CLUSTER, OUTPUT],
        functions=("replay",),
    ),
    Command(
        name="evaluate",
        summary="estimate a fixed policy's value on a log",
        positional=logs.LOG,
        groups=[*_LOG_OPTIONS, logs.EVALUATION, ESTIMATION, CLUSTER, OUTPUT],
        functions=("evaluate",),
    ),
    Command(
        name="personalise",
        summary="see whether different people should get different arms",
        positional=logs.LOG,
        groups=[*_LOG_OPTIONS, logs.PERSONALISATION, ESTIMATION, CLUSTER, OUTPUT],
        functions=("personalise",),
    ),
    Command(
        name="plan",
        summary="size a test, and see whether it should be a bandit",
        positional=logs.LOG._replace(nargs="*"),
        groups=[logs.PLANNING, *_LOG_OPTIONS, ESTIMATION, OUTPUT],
        functions=("plan",),
    ),
    Command(
        name="audit",
        summary="check that a log came from a strategy",
        positional=logs.LOG,
        groups=[logs.COLUMNS, logs.LOG_READING, logs.AUDIT, OUTPUT],
        functions=("audit",),
    ),
    Command(
        name="runs",
        summary="report on runs that were simulated elsewhere",
        positional=simulations.RUN_FILES,
        groups=[simulations.EXTERNAL_RUNS, simulations.RUN_READING, ESTIMATION, OUTPUT],
        functions=("study_from_runs",),
    ),
    Command(
        name="parity",
        summary="check the numbers against R",
        positional=None,
        groups=[simulations.PARITY, simulations.RUN_READING, OUTPUT],
        functions=("check_parity",),
    ),
    Command(
        name="strategies",
        summary="list the strategies",
        positional=Positional("name", "show this strategy in full", "?", is_input_path=False),
        groups=[OptionGroup([JSON, VERBOSE])],
    ),
)

COMMANDS = {command.name: command for command in _COMMANDS}
COMMANDS_BY_FUNCTION = {function: command for command in _COMMANDS for function in command.functions}
