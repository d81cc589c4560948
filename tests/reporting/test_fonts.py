import pypdf
import pytest
from matplotlib import font_manager

import banditstats as bs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def emoji_report(tmp_path_factory):
    if not any("NotoColorEmoji" in path for path in font_manager.findSystemFonts()):
        pytest.skip("needs fonts-noto-color-emoji")
    path = tmp_path_factory.mktemp("emoji") / "report"
    result = bs.analyze({"control": (90, 1_000), "🚀 rocket": (120, 1_000)})
    bs.write_report(result, path.with_suffix(".html"), path.with_suffix(".pdf"))
    return path


def test_html_contains_emoji_label(emoji_report):
    assert "🚀 rocket" in emoji_report.with_suffix(".html").read_text("utf-8")


def test_pdf_contains_emoji_label(emoji_report):
    assert "🚀" in pypdf.PdfReader(emoji_report.with_suffix(".pdf")).pages[0].extract_text()


def list_font_names(path):
    reader = pypdf.PdfReader(path)
    objects = (reader.get_object(number) for number in range(1, reader.trailer["/Size"]))
    return [item["/BaseFont"] for item in objects if isinstance(item, dict) and "/BaseFont" in item]


def test_pdf_figures_use_no_placeholder_font(emoji_report):
    assert "LastResort" not in " ".join(list_font_names(emoji_report.with_suffix(".pdf")))


def test_pdf_without_fallback_fonts_uses_bundled_font(tmp_path):
    path = bs.write_report(bs.analyze({"A": (90, 1_000), "B": (120, 1_000)}), tmp_path / "report.pdf")
    assert {"DejaVuSans" in name for name in list_font_names(path)} == {True}


def test_missing_font_gives_warning_and_note_in_pdf(tmp_path, monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    with pytest.warns(UserWarning, match="No installed font has the characters '对照'"):
        path = bs.write_report(bs.explain(bs.Greedy(), {"对照": 1, "B": 0}), tmp_path / "report.pdf")
    assert "No installed font" in "".join(page.extract_text() for page in pypdf.PdfReader(path).pages)
