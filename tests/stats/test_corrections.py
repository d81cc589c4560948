import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from banditstats.stats.significance import adjust_benjamini_hochberg, adjust_holm


@pytest.mark.parametrize(
    ("correction", "method"), [(adjust_holm, "holm"), (adjust_benjamini_hochberg, "fdr_bh")]
)
@pytest.mark.parametrize("size", [1, 2, 7, 500])
def test_corrections_match_statsmodels(correction, method, size):
    pvalues = (np.random.default_rng(size).random(size) ** 3).round(3)  # rounding makes ties and zeros
    assert correction(pvalues) == pytest.approx(multipletests(pvalues, method=method)[1])
