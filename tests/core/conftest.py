import pytest
from core.speed import exact_and_quick


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    with exact_and_quick():
        yield
