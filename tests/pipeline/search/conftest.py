import pytest


@pytest.fixture
def default_kernel():
    """A `train` in this folder fits a plain RBF model, unless the test asks for another."""
    return "rbf"
