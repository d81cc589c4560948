"""Each R program of the corpus, on one seed. benchmarks/r_corpus.py runs them on many."""

import pytest

from tests.parity import corpus


@pytest.fixture(scope="module")
def log_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("logs")
    corpus.write_logs(directory, seed=1)
    return directory


@pytest.mark.r
@pytest.mark.slow
@pytest.mark.parametrize("program", corpus.FUNCTIONS, ids=lambda program: program.name)
def test_function_passes_unless_it_has_a_bug(program):
    result = corpus.check_function(program, seed=1)
    assert result.passed == program.is_correct, result.cases.detail[0]


@pytest.mark.r
@pytest.mark.slow
@pytest.mark.parametrize("program", corpus.SCRIPTS, ids=lambda program: program.name)
def test_script_log_gets_expected_status_and_cause(program, log_directory):
    result = corpus.audit_log(program, log_directory)
    assert result.status == program.expected_status, result.text
    if program.cause:
        assert result.cause == program.cause, result.text


def test_corpus_lists_every_file():
    listed_names = [program.name for program in (*corpus.FUNCTIONS, *corpus.SCRIPTS)]
    assert sorted(listed_names) == sorted(path.stem for path in corpus.CORPUS_DIRECTORY.glob("*/*.R"))
