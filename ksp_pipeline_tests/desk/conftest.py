import pytest

from ksp_pipeline_tests.browser import browser, page
from ksp_pipeline_tests.desk.serving import serving

__all__ = ["browser", "page"]


@pytest.fixture
def desk(store):
    with serving(store) as desk:
        yield desk
