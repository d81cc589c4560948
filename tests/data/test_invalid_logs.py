"""An invalid or ambiguous log raises an error that names the location and the cause."""

import pytest

import banditstats as bs

SEGMENT_ROWS = "shop,arm,reward,n\nx,A,1,9\nx,B,2,9\ny,A,3,9\ny,B,1,9\nAll,A,4,18\n"
FILE_NAMES = ["log.parquet", "log.xlsx", "log.jsonl", "log.csv.gz"]


@pytest.mark.parametrize(
    ("text", "message", "resolving_options"),
    [
        (
            "date,arm,reward\n01/01/2026,A,1\n01/02/2026,B,0\n",
            r"row 2 \(line 3\), column 'date': '01/02/2026'.*dayfirst",
            {"dayfirst": True},
        ),
        (
            'arm,reward\nA,5\n\nB,"1,234"\n',
            r"row 2 \(line 4\), column 'reward': '1,234'.*decimal=",
            {"decimal": "."},
        ),
        ("arm;reward\nA;5\nB;1.234\n", r"'1.234'.*decimal=", {"decimal": ","}),
        (
            "arm,reward\nA,1\nB,0\na,1\n",
            r"row 3.*'a' differs from the arm 'A'.*labels=.*map one to itself",
            {"labels": {"a": "A"}},
        ),
        (
            "arm,reward\nA,1\nB,1\nTotal,2\n",
            r"row 3.*'Total' looks like a row of totals.*labels=",
            {"labels": {"Total": None}},
        ),
        ("arm,reward\nA,1\né,1\n".encode("cp1252"), "UTF-8.*encoding=", {"encoding": "cp1252"}),
        ("arm,reward\nA,1\né,1\n".encode("utf-16-le"), "UTF-8.*encoding=", {"encoding": "utf-16-le"}),
        ("arm,group,reward\nA,x,1\nB,x,1\n", "'arm', 'group'", {"arm": "arm"}),
        ("shop,page,reward\nx,p,1\ny,q,1\n", "could be the arm: 'shop', 'page'", {"arm": "Page"}),
        ("time,arm,reward\nnoon,A,1\nlater,B,1\n", "row 1.*'noon' is not a date", {"time": False}),
    ],
)
def test_ambiguous_log_error_names_location_and_resolving_option(analyse, text, message, resolving_options):
    with pytest.raises(bs.InputError, match=f"log.csv.*{message}"):
        analyse(text)
    assert len(analyse(text, **resolving_options).arms) == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("arm,reward\n", {}, "no rows"),
        ("arm,reward\nA,1\nA,0\n", {}, "only one arm"),
        ("arm,reward\nCaf\u00e9,1\nCafe\u0301,0\n", {}, "only in letter case or spelling"),
        ("arm,reward\nA,\nB,\n", {}, "no values"),
        ("arm,reward\nA,1\nB,lots\n", {}, "row 2.*'lots' is not a number"),
        ("arm,reward\nA,1\nB,inf\n", {}, "row 2.*infinite"),
        ("arm,reward,x\nA,1,1\nB,0", {}, "line 3.*fewer cells"),
        ("arm,reward\nA,1\nB,0,5\nA,1\n", {}, "line 3.*more cells"),
        ('arm,reward\nA,1\n"B,0\nA,1\n', {}, "line 3|quote"),
        ("arm,reward,reward\nA,1,1\nB,0,0\n", {}, "2 columns named"),
        ("arm,reward\nA,1\nB,0\n", {"reward": "rewrd"}, "Did you mean 'reward'"),
        ("arm,reward\nA,1\nB,0\n", {"arm": "reward", "reward": "reward"}, "two purposes"),
        ("arm,reward,n\nA,1,10\nB,12,10\n", {"count": "n"}, "row 2.*'12'"),
        ("arm,reward,n\nA,1,10\nB,0,-3\n", {"count": "n"}, "row 2.*'-3'"),
        *(
            (f"arm,reward,propensity\nA,1,0.5\nB,0,{value}\n", {}, f"row 2.*'{value}' is not the probability")
            for value in (50, 0, -0.5)
        ),
        ("arm,reward,propensity_A,propensity_B\nA,1,0.5,0.5\nB,0,0.7,0.7\n", {}, "row 2.*more than 1"),
        ("arm,reward\n" + "".join(f"u{index},0\n" for index in range(5_000)), {}, "looks like an id"),
        ("arm,reward\n" + "".join(f"u{index},0\n" for index in range(50)), {}, "looks like an id"),
        ("arm,reward\nA,1\nB,0\n", {"split": {"A": 1, "C": 1}}, "arm 'B', but split does not"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_log_is_rejected(analyse, text, options, message):
    with pytest.raises(bs.InputError, match=message):
        analyse(text, **options)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (
            "time,arm,reward\n1767225600,A,1\n1767225700000,B,0\n",
            "log.csv",
            "row 2.*milliseconds beside seconds",
        ),
        ("arm,reward\nA,$12\nA,$3\nB,€12\n", "log.csv", r"row 3.*'€12' is not in \$"),
        ('{"data": [{"arm": "A", "reward": 1}]}', "log.json", "is nested"),
        ('{"props": {"arm": "A"}, "reward": 1}\n' * 2, "log.jsonl", "nested: flatten 'props'"),
        ("[1, 2]", "log.json", "must hold JSON records"),
        ("junk", "log.zip", "cannot be read"),
        ("junk", "log.feather", "cannot be read"),
    ],
)
def test_error_names_root_cause(analyse, text, name, message):
    with pytest.raises(bs.InputError, match=message):
        analyse(text, name)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_missing_file_is_rejected(tmp_path, name):
    with pytest.raises(bs.InputError, match="No log file"):
        bs.analyze(tmp_path / name)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_corrupt_file_error_names_file(analyse, name):
    with pytest.raises(bs.InputError, match=name):
        analyse("not that kind of file", name)


def test_segment_that_sums_other_segments_is_rejected(analyse):
    with pytest.raises(bs.InputError, match=r"row 5.*'All' looks like a row of totals"):
        analyse(SEGMENT_ROWS + "All,B,3,18\n", by="shop", count="n")


def test_segment_named_all_with_other_counts_is_read(analyse):
    assert analyse(SEGMENT_ROWS + "All,B,9,30\n", by="shop", count="n").arms.n.sum() == 84
