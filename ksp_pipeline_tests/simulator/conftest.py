import pytest

from ksp_pipeline.simulator import Chain, Provider


@pytest.fixture
def chain():
    return Chain(seed=1, first_slot=100, tip=110, skipped={103, 104, 112})


@pytest.fixture
def provider(chain):
    with Provider(chain) as provider:
        yield provider
