"""The README and the docs: examples run, links resolve, and the reference is current."""

import collections
import re
import subprocess
from pathlib import Path

import nbclient
import nbformat
import pytest

import banditstats as bs
from scripts import reference

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
DOC_PAGES = sorted((ROOT / "docs").glob("*.md"))


def list_python_examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def list_r_examples(page):
    """Return the source and the file name of each R example that starts with its name as a comment."""
    return re.findall(r"```r\n(# (\w+\.R)\n.*?)```", page.read_text(), re.DOTALL)


def run_r_examples(page):
    for source, file_name in list_r_examples(page):
        Path(file_name).write_text(source)
        subprocess.run(["Rscript", file_name], check=True)


def build_page_parameter(page):
    needs_r = list_r_examples(page) or any("check_parity" in code for code in list_python_examples(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.r] if needs_r else [])


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def list_anchors(page):
    """Yield the anchors that GitHub generates for the headings of `page`."""
    slug_counts = collections.Counter()
    for title in re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE):
        slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        yield f"{slug}-{slug_counts[slug]}" if slug_counts[slug] else slug
        slug_counts[slug] += 1


def list_broken_links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", read_prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            yield f"{path}#{anchor}"


@pytest.fixture(scope="module")
def generated_reference():
    return reference.build_page()


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [build_page_parameter(page) for page in DOC_PAGES if list_python_examples(page)]
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_r_examples(page)
    namespace = {"__name__": "example"}
    for source in list_python_examples(page):
        exec(compile(source, page.name, "exec"), namespace)
    assert "bs" in namespace


@pytest.mark.slow
@pytest.mark.r
def test_readme_runs_in_notebook_and_displays_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_r_examples(README)
    sources = [*list_python_examples(README), "study", "result"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.NotebookClient(notebook).execute()
    study_cell, analysis_cell = notebook.cells[-2:]
    assert "<table>" in study_cell.outputs[0].data["text/html"]
    assert "<table>" in analysis_cell.outputs[0].data["text/html"]


@pytest.mark.parametrize("page", [README, *DOC_PAGES], ids=lambda page: page.name)
def test_links_resolve(page):
    assert list(list_broken_links(page)) == []


@pytest.mark.parametrize("page", DOC_PAGES, ids=lambda page: page.name)
def test_readme_links_to_page(page):
    assert f"(docs/{page.name})" in README.read_text()


@pytest.mark.slow
def test_reference_is_current(generated_reference):
    committed_reference = reference.PAGE_PATH.read_text(encoding="utf-8")
    assert committed_reference == generated_reference, "run python scripts/reference.py"


@pytest.mark.slow
def test_reference_has_no_machine_specific_text(generated_reference):
    assert not re.search(rf" at 0x|<factory>|{re.escape(str(ROOT))}", generated_reference)


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    ["| `title` | `str \\| None` |", "**Returns** `Path`", "**Raises** `InputError`", "\n'report.json'\n"],
)
def test_reference_shows_types_and_docstring_sections(generated_reference, text):
    assert text in generated_reference.partition("### write_report")[2].partition("\n#")[0]


@pytest.mark.slow
def test_every_public_name_has_docstring():
    members = {name: getattr(module, name) for module in (bs, bs.plots) for name in module.__all__}
    assert [name for name, member in members.items() if not reference.get_docstring(member)] == []
