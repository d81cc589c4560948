"""Write docs/reference.md from the docstrings: `python scripts/reference.py`.

griffe parses the docstrings and resolves type aliases. Signatures come from the imported objects, because
strategies become dataclasses at run time, where static analysis cannot see their parameters.
"""

import annotationlib
import dataclasses
import functools
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import griffe

import banditstats as bs
from banditstats.results import Result, table_property

ROOT = Path(__file__).parents[1]
PAGE_PATH = ROOT / "docs" / "reference.md"
# A name is listed by the module that defines it. The longest matching prefix counts.
MODULES_BY_SECTION = {
    "Analysing a log": ("analysis", "stats"),
    "Metrics": ("metrics",),
    "Planning and what-if": ("planning", "calibration", "offpolicy"),
    "Studying regret": ("simulation",),
    "Environments": ("environments",),
    "Strategies": ("strategies",),
    "Writing a strategy": ("strategies.base", "strategies.records", "strategies.draws"),
    "Running in production": ("agent",),
    "Validating against R": ("parity", "auditing", "simulation.external_runs"),
    "Reports, figures and errors": ("reporting", "plots", "errors"),
}
# Users receive instances of these classes and their subclasses, and never construct them.
RECEIVED_TYPES = (Result, bs.Arm, bs.Decision, bs.Luck, bs.Outcome, bs.Round)
# The public members of each class, separated by spaces. Those that a result exports to JSON are implied.
PUBLIC_MEMBERS = {
    "Agent": "select select_many probabilities scores update list_pending expire_pending observe from_log"
    " add_arm remove_arm to_json from_json",
    "Analysis": "allocate trend",
    "Arm": "position plays pulls total mean variance memory chance uncertainty untried draw_uniform"
    " draw_normal draw_beta",
    "Audit": "log text",
    "Audits": "log text",
    "Contextual": "from_labels",
    "Decision": "arm propensity id probabilities value context step row",
    "Environment": "arms steady support binary mean reward labels has_random_rewards",
    "Evaluation": "trusted",
    "Experiments": "experiments allocate",
    "InputError": "cure",
    "LiftPrior": "mean sd",
    "Luck": "draw_uniform draw_normal draw_beta",
    "Metric": "columns value gradient",
    "Outcome": "arm reward propensity",
    "Personalisation": "trusted text assign",
    "Round": "t arms horizon binary pulls variance best_mean memory all_arms pooled_variance",
    "Schedule": "at",
    "Strategy": "score score_weight explore top_chances wants_sweep begin_sweep visit_arm stays_on remember"
    " remember_every remember_run retention recall_window newcomer_memory check scores probabilities",
}
INTRODUCTION = """# Reference

Every public name of `banditstats`. `python scripts/reference.py` writes this page from the docstrings.

Every result prints as its finding and tables, and has `.headline`, `.plot(ax=None)` and `.to_dict()`. Its
tables are pandas DataFrames. In a strategy's formula, m is an arm's mean reward, n its plays, t all plays so
far and K the number of arms. The last section expands the [type aliases](#type-aliases)."""

SectionKind = griffe.DocstringSectionKind


class TableRow(NamedTuple):
    """A parameter, a member or a type alias. All but the description are source code."""

    name: str
    annotation: str
    description: str


def get_docstring(member: object) -> str:
    """Return the docstring of `member`, but not the signature that a dataclass substitutes for none."""
    text = inspect.cleandoc(member.__doc__ or "")
    is_generated = inspect.isclass(member) and text.startswith(f"{member.__name__}(")
    return "" if is_generated else text


def _parse_docstring(member: object) -> list[griffe.DocstringSection]:
    docstring = griffe.Docstring(get_docstring(member))
    # A Returns section is one paragraph of prose, whose lines are not separate items.
    return griffe.parse_google(
        docstring, warnings=False, returns_multiple_items=False, returns_named_value=False
    )


def _get_signature(function: Any) -> inspect.Signature:
    """Return the public parameters of `function`, with their annotations as source text."""
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    hidden_names = {"self", "cls", *(field.name for field in fields if not field.repr)}
    parameters = [parameter for name, parameter in signature.parameters.items() if name not in hidden_names]
    return signature.replace(parameters=parameters)


def _format_annotation(annotation: object) -> str:
    if annotation is inspect.Parameter.empty:
        return ""
    return annotationlib.type_repr(annotation) if not isinstance(annotation, str) else annotation


def _format_signature(name: str, function: Any) -> str:
    """Return the call without annotations, which the table of arguments shows."""
    parameters = _get_signature(function).parameters.values()
    return f"{name}{inspect.Signature([item.replace(annotation=item.empty) for item in parameters])}"


def _format_prose(text: str) -> str:
    """Return `text` on one line, with Markdown markup escaped outside code spans."""
    spans = " ".join(text.split()).split("`")
    spans[::2] = [re.sub(r"[*<]", r"\\\g<0>", span) for span in spans[::2]]
    return "`".join(spans)


def _format_paragraphs(text: str) -> Iterator[str]:
    for paragraph in text.split("\n\n"):
        if paragraph.startswith("    "):
            yield paragraph  # an indented code block
        elif paragraph.startswith("- "):
            yield "\n".join(map(_format_prose, re.split(r"\n(?=- )", paragraph)))
        else:
            yield _format_prose(paragraph)


def _format_table(header: Sequence[str], rows: Iterable[TableRow]) -> str:
    """Return a Markdown table with as many of the columns of `rows` as `header` has."""
    lines = [header, ["---"] * len(header)]
    for row in rows:
        annotation = f"`{row.annotation}`" if row.annotation else ""
        cells = [f"`{row.name}`", annotation, _format_prose(row.description)]
        lines.append([cell.replace("|", r"\|") for cell in cells[: len(header)]])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _list_arguments(function: Any, documented: Iterable[griffe.DocstringParameter]) -> Iterator[TableRow]:
    parameters = _get_signature(function).parameters
    for item in documented:
        annotation = parameters[item.name.lstrip("*")].annotation
        yield TableRow(item.name, _format_annotation(annotation), item.description)


def _format_returns(function: Any, description: str) -> str:
    annotation = _format_annotation(_get_signature(function).return_annotation)
    if inspect.isclass(function) or not annotation:
        return f"**Returns:** {_format_prose(description)}"
    return f"**Returns** `{annotation}`: {_format_prose(description)}"


def _format_examples(section: griffe.DocstringSectionExamples) -> Iterator[str]:
    for kind, text in section.value:
        yield f"```pycon\n{text}\n```" if kind is SectionKind.examples else _format_prose(text)


def _format_docstring(member: Any, *, shows_arguments: bool = True) -> Iterator[str]:
    """Yield the Markdown blocks of a docstring. Its attributes are left to the table of members."""
    for section in _parse_docstring(member):
        match section.kind:
            case SectionKind.text:
                yield from _format_paragraphs(section.value)
            case SectionKind.parameters if shows_arguments:
                yield _format_table(["Argument", "Type", "Meaning"], _list_arguments(member, section.value))
            case SectionKind.returns:
                yield _format_returns(member, section.value[0].description)
            case SectionKind.raises:
                for item in section.value:
                    yield f"**Raises** `{item.annotation}`: {_format_prose(item.description)}"
            case SectionKind.examples:
                yield from _format_examples(section)
            case SectionKind.admonition:
                yield f"**{section.title}:** {_format_prose(section.value.description)}"


def _get_field_annotations(owner: type) -> dict[str, str]:
    annotations = {}
    for base in reversed(owner.__mro__):
        annotations |= annotationlib.get_annotations(base, format=annotationlib.Format.STRING)
    return annotations


def _get_attribute_descriptions(owner: object) -> dict[str, str]:
    sections = [section for section in _parse_docstring(owner) if section.kind is SectionKind.attributes]
    return {item.name: item.description for section in sections for item in section.value}


def _get_summary(member: object) -> str:
    """Return the text of a docstring before its first section."""
    sections = _parse_docstring(member)
    return sections[0].value if sections and sections[0].kind is SectionKind.text else ""


def _get_function(owner: object, name: str) -> Any:
    """Return the function of the method or the module member `name`, or None if it is an attribute."""
    member = getattr(owner, name, None)
    return member if inspect.isfunction(member) or inspect.ismethod(member) else None


def _describe_member(owner: Any, name: str) -> TableRow:
    """Return the row of a member. A member that does not exist raises `LookupError`."""
    if function := _get_function(owner, name):
        return_annotation = _format_annotation(_get_signature(function).return_annotation)
        return TableRow(_format_signature(name, function), return_annotation, _get_summary(function))
    member = inspect.getattr_static(owner, name, None)
    descriptions = _get_attribute_descriptions(owner)
    if isinstance(member, table_property):
        return TableRow(name, "pd.DataFrame", get_docstring(member))
    if isinstance(member, property | functools.cached_property):
        getter = member.fget if isinstance(member, property) else member.func
        return_annotation = _format_annotation(_get_signature(getter).return_annotation)
        return TableRow(name, return_annotation, descriptions.get(name) or _get_summary(member))
    annotations = _get_field_annotations(owner)
    if member is None and name not in annotations and name not in descriptions:
        raise LookupError(f"{owner.__name__} has no member {name!r}")
    return TableRow(name, annotations.get(name, ""), descriptions.get(name, ""))


def _list_member_names(name: str, owner: Any) -> list[str]:
    if inspect.ismodule(owner):
        return owner.__all__
    exported_names: tuple[str, ...] = ()
    if isinstance(owner, type) and issubclass(owner, Result):
        result_type: type[Result] = owner
        exported_names = result_type.exported_attributes
    return list(dict.fromkeys([*exported_names, *PUBLIC_MEMBERS.get(name, "").split()]))


def _has_public_signature(member: object) -> bool:
    if inspect.isclass(member):
        return not issubclass(member, (*RECEIVED_TYPES, Exception))
    return callable(member)


def _has_sections(function: object) -> bool:
    return any(section.kind is not SectionKind.text for section in _parse_docstring(function))


def _format_entry(name: str) -> Iterator[str]:
    """Yield the Markdown blocks that document a public name."""
    entry = getattr(bs, name)
    yield f"### {name}"
    if _has_public_signature(entry):
        yield f"`{_format_signature(name, entry)}`"
    yield from _format_docstring(entry, shows_arguments=_has_public_signature(entry))
    member_names = _list_member_names(name, entry)
    if member_names:
        rows = [_describe_member(entry, member_name) for member_name in member_names]
        yield _format_table(["Member", "Type", "Meaning"], rows)
    for member_name in member_names:
        function = _get_function(entry, member_name)
        if function and _has_sections(function):
            yield f"#### {name}.{member_name}"
            yield from _format_docstring(function)


@functools.cache
def _load_package() -> griffe.Module:
    return griffe.load("banditstats", search_paths=[ROOT], allow_inspection=False)


def _iterate_type_aliases(annotation: str, module: griffe.Module) -> Iterator[TableRow]:
    """Yield the package's type aliases that `annotation` uses in `module`, directly or indirectly."""
    for identifier in set(re.findall(r"(?<![\w.'])[A-Z]\w+", annotation)) & module.members.keys():
        member = module.members[identifier]
        if member.is_alias and not member.target_path.startswith("banditstats."):
            continue
        target = member.final_target if member.is_alias else member
        if target.is_type_alias or target.is_attribute:
            definition = str(target.value)
            yield TableRow(identifier, definition, "")
            yield from _iterate_type_aliases(re.sub(rf"\b{identifier}\b", "", definition), target.module)


def _list_type_aliases() -> list[TableRow]:
    functions = []
    for name in bs.__all__:
        entry = getattr(bs, name)
        if _has_public_signature(entry):
            functions.append(entry)
        functions += filter(
            None, (_get_function(entry, member) for member in _list_member_names(name, entry))
        )
    rows = set()
    for function in functions:
        module = _load_package()[function.__module__.removeprefix("banditstats.")]
        for parameter in _get_signature(function).parameters.values():
            rows.update(_iterate_type_aliases(_format_annotation(parameter.annotation), module))
    return sorted(rows)


def _find_section(entry: Any) -> str:
    module_name = entry.__name__ if inspect.ismodule(entry) else entry.__module__
    titles_by_prefix = {
        prefix: title
        for title, prefixes in MODULES_BY_SECTION.items()
        for prefix in prefixes
        if f"{module_name}.".startswith(f"banditstats.{prefix}.")
    }
    return titles_by_prefix[max(titles_by_prefix, key=len)]


def _format_contents(names_by_section: dict[str, list[str]]) -> str:
    lines = ["| Job | Names |", "|---|---|"]
    used_anchors = set()
    for title, names in names_by_section.items():
        links = []
        for name in names:
            # Anchors ignore case, so the second of `plan` and `Plan` gets a suffix.
            anchor = f"{name.lower()}-1" if name.lower() in used_anchors else name.lower()
            used_anchors.add(anchor)
            links.append(f"[{name}](#{anchor})")
        lines.append(f"| {title} | {', '.join(links)} |")
    return "\n".join(lines)


def build_page() -> str:
    """Return the reference as Markdown."""
    names_by_section: dict[str, list[str]] = {title: [] for title in MODULES_BY_SECTION}
    for name in sorted(bs.__all__, key=lambda name: (name[0].isupper(), name.lower())):
        names_by_section[_find_section(getattr(bs, name))].append(name)
    blocks = [INTRODUCTION, _format_contents(names_by_section)]
    for title, names in names_by_section.items():
        blocks.append(f"## {title}")
        for name in names:
            blocks += _format_entry(name)
    blocks += ["## Type aliases", _format_table(["Alias", "Type"], _list_type_aliases())]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(build_page(), encoding="utf-8")
