"""Files in the serialization format of R, written by R."""

import gzip
import shutil
import subprocess
from compression import zstd

import numpy as np
import pytest

import banditstats as bs
from banditstats.data.sources.r_objects import read_r_file
from banditstats.data.tables.reader import read_table

pytestmark = [pytest.mark.r, pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")]

WRITER_SCRIPT = r"""
log <- data.frame(arm = factor(rep(c("B", "A"), 100), c("B", "unused", "A")), click = 1:200 %% 3 == 0,
                  day = as.Date("2026-01-01") + 0:199 %/% 50)
write.csv(log, "log.csv")
for (method in c("gzip", "bzip2", "xz")) saveRDS(log, paste0(method, ".rds"), compress = method)
saveRDS(log, "plain.rds", compress = FALSE, version = 2)
saveRDS(log, "ascii.rds", ascii = TRUE)
saveRDS(structure(log, class = c("tbl_df", "tbl", "data.frame")), "tibble.rds")
saveRDS(structure(log, class = c("data.table", "data.frame"),
                  .internal.selfref = new("externalptr")), "dt.rds")
model <- glm(click ~ arm, binomial, log)
choose <- compiler::cmpfun(function(means) which.max(means + 1))
bytes <- as.raw(1:9)
base <- lapply
attached <- as.environment("package:stats")
suppressWarnings(save(model, choose, bytes, base, attached, log, file = "work.RData"))
other <- log[1:20, ]
save(log, other, file = "two.rda")
dir.create("days")
saveRDS(log[1:80, ], "days/1.rds")
saveRDS(log[81:200, ], "days/2.rds")
nested <- log
nested$tags <- as.list(1:200)
saveRDS(nested, "nested.rds")
saveRDS(model, "model.rds")
saveRDS(matrix(c(1, 0, 0, 0, 1, 1), 3), "bare.rds")
saveRDS(matrix(c(1L, 0L, 0L, 0L, 1L, 1L), 3, dimnames = list(c("x", "y", "z"), c("A", "B"))), "named.rds")
saveRDS(data.frame(
  level = addNA(factor(c("a", NA, "b"))), flag = c(TRUE, NA, FALSE), count = c(1L, NA, 3L), down = 3:1,
  text = c("NA", NA, "\u00e9\u4e2d"), latin = iconv(c("\u00e9", "b", "c"), "UTF-8", "latin1"),
  late = as.character(c(1L, NA, 3L)), wait = as.difftime(c(1, NA, 2.5), units = "mins"),
  at = as.POSIXct(c("2026-07-01 12:00:00", NA, "2026-01-01 12:00:00"), tz = "Europe/Paris"),
  day = as.Date(c("1969-12-31", NA, "2026-02-03")), row.names = c("x", "y", "z")), "types.rds")
"""


@pytest.fixture(scope="module")
def r_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("r")
    (path / "write.R").write_text(WRITER_SCRIPT)
    subprocess.run(["Rscript", "write.R"], cwd=path, check=True)
    return path


@pytest.mark.parametrize(
    "name",
    [
        *(f"{stem}.rds" for stem in ("gzip", "bzip2", "xz", "plain", "ascii", "tibble", "dt", "nested")),
        "work.RData",
        "days",
    ],
)
def test_r_file_gives_same_result_as_csv(r_directory, name):
    assert bs.analyze(r_directory / name).comparisons.equals(bs.analyze(r_directory / "log.csv").comparisons)


def test_column_types_and_missing_values_are_converted(r_directory):
    frame = read_r_file("types", r_directory / "types.rds", None).tables[""].frame
    assert list(frame.index) == ["x", "y", "z"]
    assert list(frame.columns[frame.loc["y"].notna()]) == ["down", "latin"]
    assert {name: list(map(str, column.dropna())) for name, column in frame.items()} == {
        "level": ["a", "b"],
        "flag": ["True", "False"],
        "count": ["1", "3"],
        "down": ["3", "2", "1"],
        "text": ["NA", "é中"],
        "latin": ["é", "b", "c"],
        "late": ["1", "3"],
        "wait": ["60.0", "150.0"],
        "at": ["2026-07-01 10:00:00", "2026-01-01 11:00:00"],
        "day": ["1969-12-31 00:00:00", "2026-02-03 00:00:00"],
    }


def test_matrix_column_names_are_read(r_directory):
    assert bs.RewardTable(r_directory / "named.rds").labels == ("A", "B")


def test_matrix_without_column_names_gets_default_names(r_directory):
    np.testing.assert_equal(read_table(r_directory / "bare.rds"), {"V1": [1, 0, 0], "V2": [0, 1, 1]})


def test_several_tables_require_table_option(r_directory):
    with pytest.raises(bs.InputError, match="'log', 'other'"):
        bs.analyze(r_directory / "two.rda")
    assert bs.analyze(r_directory / "two.rda", table="other").arms.n.sum() == 20


def test_file_without_table_is_rejected(r_directory):
    with pytest.raises(bs.InputError, match="no data frame or matrix"):
        bs.analyze(r_directory / "model.rds")


def test_list_column_as_reward_is_rejected(r_directory):
    with pytest.raises(bs.InputError, match="lists in 'tags'"):
        bs.analyze(r_directory / "nested.rds", reward="tags")


@pytest.mark.parametrize("name", ["gzip", "xz", "plain"])
@pytest.mark.parametrize("position", ["start", "middle", "end"])
def test_truncated_file_is_rejected(r_directory, tmp_path, name, position):
    data = (r_directory / f"{name}.rds").read_bytes()
    byte_count = {"start": 3, "middle": len(data) // 2, "end": len(data) - 5}[position]
    (tmp_path / "log.rds").write_bytes(data[:byte_count])
    with pytest.raises(bs.InputError, match="may be truncated"):
        bs.analyze(tmp_path / "log.rds")


@pytest.mark.parametrize("suffix", [".rds", ".RData"])
def test_zstd_compressed_file_is_read(r_directory, tmp_path, suffix):
    # R writes zstd only from version 4.5, as one frame around the uncompressed stream.
    sources = {".rds": "gzip.rds", ".RData": "work.RData"}
    path = tmp_path / f"log{suffix}"
    path.write_bytes(zstd.compress(gzip.decompress((r_directory / sources[suffix]).read_bytes())))
    assert bs.analyze(path).arms.equals(bs.analyze(r_directory / "gzip.rds").arms)
