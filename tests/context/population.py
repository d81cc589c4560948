"""A population of visitors that the tests of contextual strategies share."""

import numpy as np
import pandas as pd

import banditstats as bs

ROW_COUNT = 400


def generate_population():
    """Return contexts and each arm's means. B is best on phones, and C for older desktop users.

    The contexts have missing values, a category, numbers with a large offset, and a constant column.
    """
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 80, ROW_COUNT)
    is_phone = rng.random(ROW_COUNT) < 0.4
    contexts = pd.DataFrame(
        {
            "age": np.where(rng.random(ROW_COUNT) < 0.05, np.nan, age),
            "device": np.where(is_phone, "phone", "desk"),
            "joined": 1.7e12 + rng.integers(0, 10**9, ROW_COUNT),
            "site": 7,
        }
    )
    means = pd.DataFrame({"A": 0.3, "B": 0.1 + 0.6 * is_phone, "C": (age - 18) / 100})
    return contexts, means


CONTEXTS, MEANS = generate_population()
ENVIRONMENT = bs.Contextual(CONTEXTS, MEANS)
