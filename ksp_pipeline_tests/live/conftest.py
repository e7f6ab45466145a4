import pytest

from ksp_pipeline.simulator import Chain, Provider

pytest.register_assert_rewrite("ksp_pipeline_tests.live.running")


@pytest.fixture
def chain():
    return Chain(seed=1, first_slot=100, tip=140, skipped={143, 148, 149}, transactions_per_block=6)


@pytest.fixture
def second(chain):
    with Provider(chain) as provider:
        yield provider
