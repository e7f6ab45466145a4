import pytest

from ksp_pipeline.simulator import Provider


@pytest.fixture
def second(chain):
    with Provider(chain) as provider:
        yield provider
