"""The released interface may grow, but nothing in it may be removed or changed.

Set BANDITSTATS_UPDATE_SNAPSHOTS to api to record the current interface.
"""

import contextlib
import inspect
import io
import os
import re
from pathlib import Path

import pytest

import banditstats as bs
from banditstats.cli import main
from banditstats.options.commands import COMMANDS
from scripts import reference

pytestmark = pytest.mark.slow

SNAPSHOT_PATH = Path(__file__).parent / "expected" / "public_api.txt"


def list_parameters(name, function):
    """Yield each parameter with its default, and with its index if it may be passed by position."""
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) or parameter.name == "self":
            continue
        location = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else index
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name}({location}: {parameter.name}{default})"


def list_flags(command_name):
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        main([command_name, "--help"])
    for line in re.findall(r"^  -.*?(?=  |$)", output.getvalue(), re.MULTILINE):
        yield from (f"banditstats {command_name} {flag}" for flag in re.findall(r"--[a-z-]+", line))


def list_documented_members(name, page):
    """Return the names in the reference's table of members for a class or a module."""
    section = re.search(rf"^### {name}\n(.*?)(?=^##|\Z)", page, re.MULTILINE | re.DOTALL)[1]
    tables = re.findall(r"^\| Member .*?(?:\n\n|\Z)", section, re.MULTILINE | re.DOTALL)
    return re.findall(r"^\| `(\w+)", "".join(tables), re.MULTILINE)


def list_public_api():
    # The page is generated here, since the committed one could still list a member that has been removed.
    page = reference.build_page()
    for name in bs.__all__:
        entry = getattr(bs, name)
        yield name
        if re.search(rf"^`{name}\(", page, re.MULTILINE):
            yield from list_parameters(name, entry)
        for member_name in list_documented_members(name, page):
            yield f"{name}.{member_name}"
            member = getattr(entry, member_name, None)
            if inspect.isfunction(member) or inspect.ismethod(member):
                yield from list_parameters(f"{name}.{member_name}", member)
    for command_name in COMMANDS:
        yield from list_flags(command_name)


def find_missing_entries():
    return set(SNAPSHOT_PATH.read_text(encoding="utf-8").splitlines()) - set(list_public_api())


def test_released_interface_is_intact():
    if os.environ.get("BANDITSTATS_UPDATE_SNAPSHOTS") == "api":
        SNAPSHOT_PATH.write_text("\n".join(sorted(set(list_public_api()))) + "\n", encoding="utf-8")
    assert find_missing_entries() == set()


def test_changed_default_and_removed_flag_are_detected(monkeypatch):
    monkeypatch.setitem(bs.write_report.__kwdefaults__, "title", "Report")
    monkeypatch.setitem(COMMANDS, "demo", COMMANDS["demo"]._replace(groups=[]))
    removed_flags = {"banditstats demo --out-dir", "banditstats demo --verbose"}
    assert find_missing_entries() == {"write_report(keyword: title=None)", *removed_flags}


def test_removed_member_is_detected(monkeypatch):
    monkeypatch.delattr(bs.Metric, "gradient")
    with pytest.raises(LookupError, match="Metric has no member 'gradient'"):
        find_missing_entries()
