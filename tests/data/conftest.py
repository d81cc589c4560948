import pytest

import banditstats as bs


@pytest.fixture
def analyse(tmp_path):
    """Return a function that writes `content` to a file and analyzes it."""

    def analyze_content(content, name="log.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bs.analyze(path, **options)

    return analyze_content
