"""A table in an .rds or .RData file. R is not needed."""

import dataclasses
from pathlib import Path

from banditstats.data.sources.frames import open_table
from banditstats.data.sources.source_table import SourceContext, SourceTable
from banditstats.data.sources.table_selection import select_table
lazy from banditstats.data.sources.r_objects import read_r_file

R_SUFFIXES: tuple[str, ...] = (".rds", ".rdata", ".rda")


def open_r_file(context: SourceContext, name: str, path: Path) -> SourceTable:
    """Return the selected table in the R file `path`, which messages call `name`."""
    tables = read_r_file(name, path, context.options.encoding).tables
    if "" in tables:  # the file is one unnamed table, so the option `table` refers to another file
        r_table = tables[""]
    else:
        table_name = select_table(name, list(tables), context.options.table)
        r_table = tables[table_name]
        name = f"{name} ({table_name})"
    frame = r_table.frame
    if frame.index.dtype.kind != "i":  # text row names become an unnamed column, as in write.csv
        frame = frame.reset_index(names="", allow_duplicates=True)
    return dataclasses.replace(open_table(context, frame, name), nested_columns=r_table.nested_columns)
