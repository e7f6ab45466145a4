import pytest

from ksp_pipeline.defs import control
from ksp_pipeline.defs.partitions import add_partitions
from ksp_pipeline.settings import load_settings
from ksp_pipeline.simulator import Provider
from ksp_pipeline_tests.defs.running import WIDTH, InProcess, write_settings


@pytest.fixture
def dagster(ksp_home, database_url, provider, monkeypatch):
    """On the endpoint `a`, with the chain's partitions added."""
    monkeypatch.setenv("KSP_DATABASE_URL", database_url)
    write_settings(ksp_home, provider.url)
    settings = load_settings()
    with settings.open_store() as store:
        store.ensure_partitions([])
    control.write_instance(ksp_home / "dagster", settings)
    with control.open_instance(ksp_home / "dagster") as instance:
        add_partitions(instance, WIDTH, provider.chain.tip)
        yield InProcess(instance)


@pytest.fixture
def store(dagster):
    with load_settings().open_store() as store:
        yield store


@pytest.fixture
def second(dagster, ksp_home, provider, chain):
    """The endpoint `b`."""
    with Provider(chain) as second:
        write_settings(ksp_home, provider.url, second.url)
        yield second
