"""Brings the address index and the plain tables in line with the change feed."""

from ksp_pipeline.archive.address_index import build_address_index
from ksp_pipeline.archive.building import Built
from ksp_pipeline.archive.plain_tables import build_tables
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import union
from ksp_pipeline.store.derived import Name
from ksp_pipeline.store.facade import Store


def refresh(store: Store, name: Name, scope: Scope = ALL) -> list[Built]:
    """Builds again the slots that are stale or were short, and adds none.

    `scope` decides the holes of the address index, which has none of its own.
    """
    if not (state := store.derived.state(name)):
        return []
    runs = union(state.stale + state.short)
    if name == "addresses":
        return [build_address_index(store, run, scope) for run in runs]
    return [build_tables(store, state.scope, run) for run in runs]
