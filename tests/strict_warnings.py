"""A conftest imports this fixture to make warnings errors throughout its folder."""

import warnings

import pytest


@pytest.fixture(autouse=True)
def only_short_fits_may_warn():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", UserWarning)
        warnings.filterwarnings("ignore", "The fit has not converged")
        yield
