"""What the tests of campaigns share."""

import time

from ksp_pipeline.backfill.campaign import run_campaign
from ksp_pipeline.backfill.request import Request
from ksp_pipeline_tests.building import endpoints, sql


def campaign(store, providers, *ranges, settings=None, watch=lambda _: None, **fields):
    """In this process. `settings` are the endpoints'."""
    chosen = endpoints(*providers, **settings or {})
    return run_campaign(store, chosen, Request(ranges=list(ranges), **fields), "run", watch=watch)


def stored_signatures(store):
    return [
        it for (it,) in sql(store, "select signature from ksp.transactions order by slot, index")
    ]


def whole_blocks(provider):
    """The slots whose transactions it was asked for."""
    calls = provider.calls("getBlock")
    return sorted(it.params[0] for it in calls if it.params[1]["transactionDetails"] == "full")


def fetched(provider):
    return [it.params[0] for it in provider.calls("getTransaction")]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
