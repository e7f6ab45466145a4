"""How every op and sensor reaches the archive. Settings are read anew each time."""

from collections.abc import Iterator
from contextlib import contextmanager

from dagster import Failure

from ksp_pipeline.backfill.sampling import open_pool
from ksp_pipeline.errors import KspError
from ksp_pipeline.settings import Settings, load_settings
from ksp_pipeline.store.facade import Store


@contextmanager
def opened() -> Iterator[tuple[Settings, Store]]:
    """KSP's errors end as failures with their message alone, since Dagster stores every cause."""
    try:
        settings = load_settings()
        with settings.open_store() as store:
            yield settings, store
    except KspError as error:
        raise Failure(str(error)) from None


def chain_tip(settings: Settings, store: Store, at_least: int = 0) -> int:
    """Unlike a fetch, asking for it leaves a new archive free to hold another network."""
    with open_pool(store, settings.http_endpoints(store.network, "backfill")) as pool:
        pool.check()
        return pool.tip(at_least)
