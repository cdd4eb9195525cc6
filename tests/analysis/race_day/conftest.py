import warnings

import pytest
from town import town_fit


@pytest.fixture(autouse=True)
def only_the_short_fit_may_warn():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.filterwarnings("ignore", "The fit has not converged")
        yield


@pytest.fixture
def town():
    return town_fit()
