"""Render a document with the Jinja or the Typst template. Content is passed as data, never as markup."""

import base64
import dataclasses
import json
import warnings
from collections.abc import Collection
from importlib import resources
from typing import Any, TypedDict

lazy import jinja2
lazy import typst

from banditstats.errors import InputError
from banditstats.reporting import blocks
from banditstats.reporting.figures import apply_theme, render_figure
from banditstats.reporting.fonts import BUNDLED_FAMILY, load_fallback_fonts, stage_bundled_fonts
from banditstats.results import TextTable

_TEMPLATES = resources.files("banditstats.reporting") / "templates"
# The templates select markup by these names, and read the fields of each block by their attribute names.
_BLOCK_KINDS: dict[type, str] = {
    blocks.Code: "code",
    blocks.Facts: "facts",
    blocks.Figure: "figure",
    blocks.Finding: "finding",
    blocks.Heading: "heading",
    blocks.Paragraph: "paragraph",
    blocks.Scorecard: "scorecard",
    blocks.Tiles: "tiles",
    TextTable: "table",
}
_MISSING_FONT_ADVICE = (
    "so they show as boxes in the PDF. Install a font that has them, such as Noto Sans CJK, and write it"
    " again."
)


class _TemplateContext(TypedDict):
    title: str
    subtitle: str
    blocks: list[dict[str, Any]]
    fonts: list[str]


def _serialize_block(block: blocks.Block) -> dict[str, Any]:
    fields = {"caption": block.caption} if isinstance(block, blocks.Figure) else dataclasses.asdict(block)
    return {"kind": _BLOCK_KINDS[type(block)], **fields}


def _encode_data_uri(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _render_html(context: _TemplateContext) -> bytes:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["data_uri"] = _encode_data_uri
    template = environment.from_string((_TEMPLATES / "report.html").read_text("utf-8"))
    return template.render(context).encode()


def _render_pdf(context: _TemplateContext) -> bytes:
    source: Any = (_TEMPLATES / "report.typ").read_bytes()  # typst's stubs lack the overload for bytes
    try:
        with stage_bundled_fonts() as font_directory:
            return typst.compile(
                source,
                sys_inputs={"content": json.dumps(context)},
                font_paths=[font_directory],
                ignore_system_fonts=context["fonts"] == [BUNDLED_FAMILY],
            )
    except RuntimeError as error:  # the base class of typst's errors
        raise InputError(f"The PDF could not be typeset: {error}. Write the report as .html.") from error


def _report_missing_characters(context: _TemplateContext, characters: str) -> None:
    """Warn the caller of `write_report`, and append a paragraph for the reader of the report."""
    message = f"No installed font has the characters {characters[:20]!r}, {_MISSING_FONT_ADVICE}"
    warnings.warn(message, stacklevel=4)
    note = blocks.Paragraph(f"No installed font has some characters of this report, {_MISSING_FONT_ADVICE}")
    context["blocks"].append(_serialize_block(note))


def render_document(document: blocks.Document, suffixes: Collection[str]) -> dict[str, bytes]:
    """Return the file content for each of ".html" and ".pdf" in `suffixes`. Figures are drawn once."""
    serialized_blocks = list(map(_serialize_block, document.blocks))
    all_text = json.dumps([document.title, document.subtitle, serialized_blocks], ensure_ascii=False)
    fallback_fonts = load_fallback_fonts(all_text)
    with apply_theme(fallback_fonts.families):
        for block, fields in zip(document.blocks, serialized_blocks, strict=True):
            if isinstance(block, blocks.Figure):
                images = render_figure(block, includes_narrow=".html" in suffixes)
                fields.update(wide=images.wide, narrow=images.narrow)
    context = _TemplateContext(
        title=document.title,
        subtitle=document.subtitle,
        blocks=serialized_blocks,
        fonts=[BUNDLED_FAMILY, *fallback_fonts.families],
    )
    contents_by_suffix = {}
    if ".html" in suffixes:
        contents_by_suffix[".html"] = _render_html(context)
    if ".pdf" in suffixes:
        if fallback_fonts.missing_characters:
            _report_missing_characters(context, fallback_fonts.missing_characters)
        contents_by_suffix[".pdf"] = _render_pdf(context)
    return contents_by_suffix
