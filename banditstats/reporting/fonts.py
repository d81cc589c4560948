"""The fonts of a report: the bundled one, and installed fallbacks for the characters that it lacks."""

import contextlib
import functools
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib import font_manager, ft2font

BUNDLED_FAMILY = "DejaVu Sans"  # it ships with matplotlib, so every machine has it
_BUNDLED_DIRECTORY = Path(matplotlib.get_data_path()) / "fonts" / "ttf"


class FallbackFonts(NamedTuple):
    """The font families that a text needs besides the bundled one, and the characters that no font has."""

    families: list[str]
    missing_characters: str


@functools.cache
def _read_code_points(font_path: str) -> frozenset[int]:
    try:
        return frozenset(ft2font.FT2Font(font_path).get_charmap())
    except OSError, RuntimeError:  # FreeType cannot read every file in a font directory
        return frozenset()


def _needs_glyph(character: str) -> bool:
    """Return whether `character` is outside the Unicode categories of controls (C) and separators (Z)."""
    return not unicodedata.category(character).startswith(("C", "Z"))


def _list_installed_fonts() -> list[str]:
    """Return the paths of the system's fonts, with regular sans-serif fonts first."""
    paths = font_manager.findSystemFonts()
    return sorted(paths, key=lambda path: ("Sans" not in path, "Regular" not in path, path))


def load_fallback_fonts(text: str) -> FallbackFonts:
    """Find installed fonts for the characters of `text`, and register them with matplotlib."""
    missing_code_points = {ord(character) for character in set(text) if _needs_glyph(character)}
    missing_code_points -= _read_code_points(str(_BUNDLED_DIRECTORY / "DejaVuSans.ttf"))
    families: list[str] = []
    if not missing_code_points:
        return FallbackFonts(families, "")
    for font_path in _list_installed_fonts():
        if missing_code_points.isdisjoint(_read_code_points(font_path)):
            continue
        font = ft2font.FT2Font(font_path)
        if font.scalable:  # matplotlib rejects bitmap fonts such as Noto Color Emoji, which Typst draws
            font_manager.fontManager.addfont(font_path)
        families.append(font.family_name)
        missing_code_points -= _read_code_points(font_path)
        if not missing_code_points:
            break
    return FallbackFonts(families, "".join(map(chr, sorted(missing_code_points))))


@contextlib.contextmanager
def stage_bundled_fonts() -> Iterator[str]:
    """Yield a directory with only the bundled family, since Typst loads whole directories.

    matplotlib's directory also has Last Resort, which covers every character with a box. Typst would set a
    whole figure label in it as soon as one character needs a fallback font.
    """
    with tempfile.TemporaryDirectory() as font_directory:
        for font_path in _BUNDLED_DIRECTORY.glob("DejaVuSans*.ttf"):
            font_path.copy_into(font_directory)
        yield font_directory
