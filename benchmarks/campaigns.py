"""Campaigns against what limits them: rate limits, latency, filters and a cross-check."""

from benchmarks.corpus import Corpus
from benchmarks.harness import Row, rate_row
from benchmarks.server import serve

_ADDRESS = "ComputeBudget111111111111111111111111111111"
_RARE = "whirLbMiicVdio4qvUfM5KAg6Ct8VwpYzGff3uctyCc"
_LATENCY = 0.1
_SLOW = f"{_LATENCY * 1000:.0f} ms latency"


def run(bench):
    yield from _whole_blocks(bench)
    yield from _addresses(bench)
    if not bench.small:
        yield from _spread(bench)
        yield from _limited_blocks(bench)
        yield from _limited_addresses(bench)


def _spread(bench):
    corpus, limit = Corpus("tiny", 4_500, seed=20), {"requests_per_second": 15}
    with serve(corpus) as url:
        one = _campaign(bench, corpus, [url], corpus.range, **limit)
        three = _campaign(bench, corpus, [f"{url}/{it}" for it in "abc"], corpus.range, **limit)
    yield rate_row("three endpoints, 15 requests/s each", corpus, three, "one", one, ">= 2.7")


def _whole_blocks(bench):
    corpus = Corpus("mixed", bench.transactions // 3, seed=21)
    with serve(corpus) as url:
        full = _campaign(bench, corpus, [url], corpus.range)
        for name, *scope in [
            ("--no-votes",) * 2,
            ("--account --proof", "--account", _RARE, "--proof"),
        ]:
            timing = _campaign(bench, None, [url], corpus.range, *scope)
            yield rate_row(f"blocks read, {name}", corpus, timing, "full", full, ">= 1")
        both = [url, f"{url}/second"]
        checked = _campaign(bench, corpus, both, corpus.range, "--route", "cross-check")
        yield rate_row("cross-check on two endpoints", corpus, checked, "one", full)
    with serve(corpus, latency=_LATENCY) as url:
        slow = _campaign(bench, corpus, [url], corpus.range)
    yield rate_row(f"blocks, {_SLOW}", corpus, slow, "no latency", full, ">= 0.8")


def _limited_blocks(bench):
    corpus = Corpus("tiny", 5_000, seed=22)
    with serve(corpus, latency=_LATENCY) as url:
        timing = _campaign(bench, corpus, [url], corpus.range, requests_per_second=50)
    yield _limit_row("blocks", len(corpus.slots), timing, 50)


def _addresses(bench):
    corpus = Corpus("vote-free", bench.transactions // 50, seed=23)
    held = len(corpus.history(_ADDRESS))
    with serve(corpus, address=_ADDRESS) as url:
        quick = _campaign(bench, held, [url], "--address", _ADDRESS)
    with serve(corpus, address=_ADDRESS, latency=_LATENCY) as url:
        slow = _campaign(bench, held, [url], "--address", _ADDRESS, concurrency=512)
    yield Row(
        *(f"address, {_SLOW}, concurrency 512", f"{held:,} of one program"),
        *(f"{held / slow.seconds:,.0f} tx/s", f"no latency {held / quick.seconds:,.0f} tx/s"),
        *(quick.seconds / slow.seconds, ">= 0.8"),
    )


def _limited_addresses(bench):
    with serve(Corpus("vote-free", 10_000, seed=24), address=_ADDRESS, latency=_LATENCY) as url:
        limited = _campaign(
            bench, 5_000, [url], "--address", _ADDRESS, "--limit", 5_000, requests_per_second=400
        )
    yield _limit_row("address", 5_000, limited, 400)


def _campaign(bench, expected, urls, *arguments, **limits):
    """In an archive of its own, which must end with the `expected` corpus or count."""
    lines = "".join(f"{name} = {value}\n" for name, value in limits.items())
    with bench.archive() as archive:
        tables = (f'[[endpoints]]\nurl = "{url}"\n{lines}' for url in urls)
        (archive.home / "ksp.toml").write_text("".join(tables))
        archive.sql("checkpoint")
        timing = archive.ksp("backfill", *arguments)
        with archive.store() as store:
            stored = store.activity.totals().transactions
    assert stored == getattr(expected, "transactions", expected or stored) > 0
    return timing


def _limit_row(what, requests, timing, limit):
    rate = requests / timing.seconds
    return Row(
        *(f"{what}, {_SLOW}, rate-limited", f"{requests:,} requests"),
        *(f"{rate:,.0f} requests/s", f"the limit of {limit}", rate / limit, ">= 0.8"),
    )
