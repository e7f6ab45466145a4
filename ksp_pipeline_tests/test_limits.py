"""What a provider sends past a limit of docs/limits.md, through the command.

ksp_pipeline_tests/desk has the limits on what the Desk is sent.
"""

import threading
import zlib
from contextlib import contextmanager, suppress
from functools import cache

import orjson
import psutil
import pytest

from ksp_pipeline.raw.jsontext import MAX_NESTING
from ksp_pipeline.simulator import Provider, faults, signature
from ksp_pipeline.transport.http import MAX_REPLY_BYTES
from ksp_pipeline.transport.websocket import MAX_FRAME_BYTES
from ksp_pipeline_tests.building import stored_bytes, true_bytes
from ksp_pipeline_tests.live.running import FIRST, assert_equal, launched, wait_for

MIB = 1 << 20
IDLE = 120 * MIB
"""More than a process needs for the small blocks."""


@contextmanager
def memory_under(cap):
    """Of each process that the block starts."""
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.1):
            for process in psutil.Process().children(recursive=True):
                # Between its fork and its exec, a child shows this process's memory.
                with suppress(psutil.Error):
                    if "ksp_pipeline" in process.cmdline()[2:3] or "-P" in process.cmdline():
                        peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    assert 0 < peak < cap


@cache
def gzip_bomb():
    """A sound start of 8 GiB of spaces, in 8 MiB."""
    packer = zlib.compressobj(wbits=31)
    first, again = (packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    return faults.Http(200, first + again * 8_191, headers={"Content-Encoding": "gzip"})


def assert_all_but(ksp, store, chain, refused):
    gaps = {slot for first, last in ksp.json("status")["gaps"] for slot in range(first, last + 1)}
    assert set(filter(chain.has_block, gaps)) == set(refused)
    others = [slot for slot in chain.slots() if slot not in refused]
    assert stored_bytes(store) == [it for slot in others for it in true_bytes(chain, slot, slot)]


def test_a_reply_that_swells_past_the_limit_costs_only_its_slot(ksp, store, chain, provider):
    provider.script("getBlock", gzip_bomb(), on=[110])
    with memory_under(IDLE + MAX_REPLY_BYTES):
        done = ksp("backfill", "100..140", "--rpc", provider.url, status=3)
    assert "a reply is over 256 MiB" in done.stdout
    assert_all_but(ksp, store, chain, [110])


@pytest.mark.timeout(900)
def test_many_at_once_share_one_cap_and_another_endpoint_steps_in(ksp, store, chain, provider):
    ksp.environment["KSP_PROCESSES"] = "1"
    bombs = provider.script("getBlock", gzip_bomb(), on=range(121, 133))
    with Provider(chain) as other, memory_under(IDLE + MAX_REPLY_BYTES + 192 * MIB):
        ksp("backfill", "100..140", "--rpc", provider.url, "--rpc", other.url)
    assert bombs.hits == 12
    assert_all_but(ksp, store, chain, [])


def test_a_run_of_replies_that_declare_too_much_is_not_an_outage(ksp, store, chain, provider):
    refused, declared = range(121, 138), {"Content-Length": str(MAX_REPLY_BYTES + 1)}
    provider.script("getBlock", faults.Http(200, b"{", headers=declared), on=refused)
    with memory_under(IDLE):
        done = ksp("backfill", "100..140", "--rpc", provider.url, status=3)
    assert "a reply is over 256 MiB" in done.stdout
    assert_all_but(ksp, store, chain, refused)


def nested_reply(chain, slot, levels, leaf=b"1"):
    """Meta is the first of the levels."""
    deep = b"[" * (levels - 1) + leaf + b"]" * (levels - 1)
    reply = orjson.dumps({"jsonrpc": "2.0", "result": chain.block(slot), "id": 1})
    return faults.Http(200, reply.replace(b'"fee":', b'"deep":%s,"fee":' % deep, 1))


@pytest.mark.parametrize("leaf", [b"1", b"%d" % 2**70])
def test_nesting_up_to_the_limit_is_kept_and_can_be_compared(ksp, chain, provider, leaf):
    provider.script("getBlock", nested_reply(chain, 110, MAX_NESTING, leaf), on=[110], times=1)
    provider.script("getBlock", nested_reply(chain, 110, MAX_NESTING, b"2"), on=[110], times=1)
    for _ in "12":
        ksp("backfill", 110, "--refetch", "--rpc", provider.url)
    name = signature(chain.block(110)["transactions"][0])
    assert "[" * (MAX_NESTING - 1) + leaf.decode() in ksp("tx", name).stdout
    assert "meta.deep" in ksp("conflicts", "show", name).stdout
    ksp("verify", 110)


def test_nesting_past_the_limit_costs_only_its_slots(ksp, store, chain, provider):
    depths = {110: MAX_NESTING + 1, 111: 5_000, 130: 5_000_000}
    for slot, levels in depths.items():
        provider.script("getBlock", nested_reply(chain, slot, levels), on=[slot])
    with memory_under(2 * IDLE):
        done = ksp("backfill", "100..140", "--rpc", provider.url, status=3)
    assert "nested too deeply" in done.stdout
    assert_all_but(ksp, store, chain, depths)
    assert [it.params[0] for it in provider.calls("getBlock")].count(130) <= 2


@pytest.mark.parametrize("protocol", ["ws", "grpc"])
def test_a_frame_past_the_limit_is_refused_and_its_slot_repaired(
    ksp, ksp_home, store, chain, provider, protocol
):
    frame = faults.Raw(bytes(MAX_FRAME_BYTES + 1))
    provider.script(f"{protocol}-slot", frame, on=[FIRST + 1], times=1)
    source = f"{protocol}-blocks={getattr(provider, f'{protocol}_url')}"
    with (
        memory_under(IDLE),
        launched(ksp, ksp_home, "--rpc", provider.url, "--source", source) as live,
    ):
        provider.wait_for_subscribers()
        chain.advance(3)
        live.says("a frame is larger than the limit")
        wait_for(lambda: chain.advance() and "is back" in live.log)
        live.reach(store, chain.tip)
        live.stop()
    assert_equal(store, chain)
