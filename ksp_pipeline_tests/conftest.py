"""What every test stands on: a clean environment and real Postgres."""

import os
import shutil
import uuid
from contextlib import contextmanager

import psycopg
import pytest
from hypothesis import HealthCheck, settings

from ksp_pipeline.store.cluster import Cluster

pytest_plugins = ["ksp_pipeline_tests.fixtures"]

OWNER = "archivist"

settings.register_profile(
    "ksp",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("ksp")


@contextmanager
def disposable_cluster(home):
    cluster = Cluster(home)
    try:
        yield cluster
    finally:
        cluster.stop()
        shutil.rmtree(cluster.data_directory.parent, ignore_errors=True)


@contextmanager
def isolated(home):
    """Hide the developer's own settings, and stop any cluster that was started in `home`."""
    with pytest.MonkeyPatch.context() as patch, disposable_cluster(home):
        for name in list(os.environ):
            if name.startswith("KSP_") and not name.startswith("KSP_TEST_"):
                patch.delenv(name)
        patch.delenv("DAGSTER_HOME", raising=False)
        patch.setenv("KSP_HOME", str(home))
        patch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
        yield home


@contextmanager
def fresh_database(cluster):
    """An empty database of the shared cluster, owned by a role without special rights."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(cluster.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} OWNER {OWNER}")
    try:
        yield cluster.url(name).replace("//ksp@", f"//{OWNER}@")
    finally:
        with psycopg.connect(cluster.url(), autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    """Fixtures of a wider scope are set up before `ksp_home`, and need the same guard."""
    with isolated(tmp_path_factory.mktemp("home")):
        yield


@pytest.fixture(autouse=True)
def ksp_home(tmp_path_factory):
    """The empty folder that KSP_HOME names during this test."""
    with isolated(tmp_path_factory.mktemp("home")) as home:
        yield home


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A running cluster that tests share, one for each xdist worker. Never stop it."""
    with disposable_cluster(tmp_path_factory.mktemp("shared")) as cluster:
        with psycopg.connect(cluster.start(), autocommit=True) as admin:
            admin.execute(f"CREATE ROLE {OWNER} LOGIN")
        yield cluster


@pytest.fixture
def database_url(cluster):
    with fresh_database(cluster) as url:
        yield url


@pytest.fixture
def own_cluster(tmp_path_factory):
    """A running cluster that this test may stop and kill."""
    with disposable_cluster(tmp_path_factory.mktemp("own")) as cluster:
        cluster.start()
        yield cluster
