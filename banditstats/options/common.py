"""Options that commands on logs and commands on simulations share."""

from banditstats.options.declaration import Option, OptionGroup
from banditstats.options.syntax import FLOAT, INTEGER, NUMBER

RNG = Option(
    "rng", "the random seed, which makes the result repeatable", INTEGER, "SEED", flags=("--rng", "--seed")
)
REPETITIONS = Option("repetitions", "the number of independent runs", NUMBER, "N")
TIES = Option("ties", "how ties between arms are broken", choices=("random", "first"), default="random")
BATCH = Option("batch", "the strategy is updated once in this many steps", NUMBER, "STEPS", default=1)
DELAY = Option("delay", "rewards arrive this many steps late", NUMBER, "STEPS", default=0)
DECIMAL = Option("decimal", "the decimal separator, . or ,", metavar="MARK")
ENCODING = Option("encoding", "the encoding of a text file that is not UTF-8")
TABLE = Option("table", "the table of a DuckDB or SQLite file, or the object of an .RData file")
CONFIDENCE_LEVEL = Option(
    "confidence_level", "of all intervals; 0.95 by default", FLOAT, "LEVEL", default=0.95
)
SCHEDULER = Option("scheduler", "run on the Dask cluster at this address", metavar="ADDRESS")
JSON = Option("json", "print the result as JSON", takes_value="never")
VERBOSE = Option(
    "verbose", "log the queries and the passes over the data to standard error", takes_value="never"
)

ESTIMATION = OptionGroup([CONFIDENCE_LEVEL])
CLUSTER = OptionGroup([SCHEDULER])
OUTPUT = OptionGroup(
    title="output",
    options=[
        Option("out", "write a .html, .pdf or .json report; may repeat", metavar="FILE", repeat="append"),
        Option("title", "the report's title"),
        JSON,
        VERBOSE,
    ],
)
