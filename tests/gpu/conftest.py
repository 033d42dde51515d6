import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """These files cannot import pytest for its marks."""
    for item in items:
        if getattr(getattr(item, "cls", None), "slow", False):
            item.add_marker("slow")
