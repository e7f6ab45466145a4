import gzip
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise

import pytest

from ksp_pipeline.errors import EndpointError, UsageError
from ksp_pipeline.simulator import GENESIS_HASH, Provider, faults
from ksp_pipeline.transport import health, http
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.pool import UNAVAILABLE, Pool
from ksp_pipeline_tests.building import endpoints

SECRET = "s3cr3t"


@pytest.fixture
def second(chain):
    with Provider(chain) as provider:
        yield provider


@pytest.fixture
def pool_of(store):
    """Each pool has a limiter of its own, as each process does."""
    with ExitStack() as exits:

        def make(chosen, live=False):
            throttle = store.throttle(live=live)
            exits.callback(throttle.close)
            pool = Pool(chosen, throttle, "simnet", GENESIS_HASH)
            exits.callback(pool.close)
            return pool

        yield make


def ask(pool, **options):
    return pool.call("getSlot", [], int, **options).endpoint.id


def ask_together(pools, times):
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(ask, pools * times))


def test_the_first_by_priority_answers_until_it_fails(pool_of, provider, second):
    pool = pool_of(endpoints(provider, second))
    assert [ask(pool), ask(pool)] == ["a", "a"]
    provider.script("getSlot", faults.Http(500))
    assert ask(pool) == "b"


def test_equal_priorities_share_the_work(pool_of, provider, second):
    pool = pool_of(endpoints(provider, second, priority=0))
    pool.check()
    assert sorted(ask(pool) for _ in range(6)) == list("aaabbb")


def test_secret_headers_and_credentials_are_sent_and_compressed_replies_read(pool_of, provider):
    provider.gzip = True
    provider.required_headers = {"x-key": SECRET, "authorization": "Basic dXNlcjpwQHNz"}
    url = provider.url.replace("//", "//user:p%40ss@")
    pool = pool_of(endpoints(provider, url=url, headers={"X-Key": SECRET}))
    assert pool.call("getBlocks", [100, 101], list[int]).value == [100, 101]


def test_a_throttled_endpoint_cools_for_every_process_while_others_work(pool_of, provider, second):
    one, other = (pool_of(endpoints(provider, second)) for _ in range(2))
    provider.script("getSlot", faults.Http(429, retry_after=60), times=1)
    assert [ask(one), ask(one), ask(other)] == ["b", "b", "b"]
    assert len(provider.calls("getSlot")) == 1


def test_a_lone_throttled_endpoint_is_waited_for(pool_of, provider):
    provider.script("getSlot", faults.Http(429, retry_after=1), times=1)
    assert ask(pool_of(endpoints(provider)), tries=1) == "a"
    refused, answered = provider.calls("getSlot")
    assert answered.time - refused.time >= 0.99


def test_the_rate_limit_is_shared_by_all_processes(pool_of, provider):
    pools = [pool_of(endpoints(provider, requests_per_second=40)) for _ in range(3)]
    ask_together(pools, 10)
    times = sorted(request.time for request in provider.requests)
    # A request can be late, which only ever shortens the span by that one delay.
    assert times[-1] - times[0] >= (len(times) - 1) / 40 - 0.25


def test_concurrency_is_shared_by_all_processes(pool_of, provider):
    provider.latency = 0.05
    ask_together([pool_of(endpoints(provider, concurrency=2)) for _ in range(3)], 5)
    assert provider.peak_concurrency == 2


def test_reply_bytes_count_against_a_byte_limit(pool_of, provider):
    pool = pool_of(endpoints(provider, bytes_per_second=50_000))
    options = {"encoding": "base64", "maxSupportedTransactionVersion": 1}
    sizes = [pool.call("getBlock", [100, options], dict).reply_bytes for _ in range(2)]
    ((first, second),) = pairwise(call.time for call in provider.calls("getBlock"))
    assert second - first >= sizes[0] / 50_000 - 0.25 > 0


def test_an_outage_is_waited_through_and_then_given_up(pool_of, provider, monkeypatch):
    pool = pool_of(endpoints(provider))
    ask(pool)
    provider.down("http")
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(ask, pool)
        with pytest.raises(TimeoutError):
            waiting.result(0.5)
        provider.up("http")
        assert waiting.result() == "a"
    monkeypatch.setattr(health, "_PATIENCE", 0.3)
    provider.down("http")
    with pytest.raises(EndpointError) as raised:
        ask(pool)
    assert raised.value.code == UNAVAILABLE


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (faults.HTML, "HTML"),
        (faults.CutOff(), "cut off"),
        (faults.Http(200, SECRET.encode()), "not JSON"),
        (faults.Http(200, b'{"result":"%b"}' % SECRET.encode()), "expected shape"),
        (faults.Http(200, b'{"error":"%b"}' % SECRET.encode()), "not a JSON-RPC result"),
        (faults.Http(200, b'{"x":' + b"[" * 100_000), "nested"),
        (faults.RpcError(-32602, SECRET), "refuses the parameters"),
        (faults.Http(403, SECRET), "refuses access"),
        (faults.Http(307), "HTTP 307"),
        (faults.Stall(), "timed out"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(pool_of, provider, fault, cause, caplog):
    caplog.set_level("DEBUG")
    pool = pool_of(endpoints(provider, url=f"{provider.url}/{SECRET}?key={SECRET}", timeout=1))
    provider.script("getSlot", fault)
    with pytest.raises(EndpointError, match=cause) as raised:
        ask(pool, tries=1)
    told = "".join(traceback.format_exception(raised.value)) + caplog.text + repr(pool.endpoints)
    assert SECRET not in told and "127.0.0.1" not in told


def test_a_reply_is_limited_after_decompression(pool_of, provider, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 8 << 20)
    bomb = gzip.compress(b" " * (64 << 20), 1)
    provider.script(
        "getSlot", faults.Http(200, bomb, headers={"Content-Encoding": "gzip"}), times=1
    )
    pool = pool_of(endpoints(provider))
    with pytest.raises(EndpointError, match="over 8 MiB"):
        ask(pool)
    assert ask(pool) == "a"


def test_a_bare_url_is_named_by_its_host_and_a_digest():
    one, other = (Endpoint(url=f"https://rpc.example/?key={it}").resolved() for it in "12")
    assert (
        one.id != other.id and one.id.startswith("rpc.example-") and one.provider == "rpc.example"
    )
    assert one.requests_per_second is None
    assert Endpoint(url="https://api.devnet.solana.com").resolved().requests_per_second < 4


@pytest.mark.parametrize(
    "url",
    [SECRET, f"ws://{SECRET}", f"http://[{SECRET}", f"http://h:{SECRET}", f"http://h/ {SECRET}"],
)
def test_a_malformed_url_is_refused_without_being_repeated(url):
    with pytest.raises(UsageError) as raised:
        Endpoint(url=url).resolved()
    assert SECRET not in str(raised.value)


def test_a_proxy_needs_no_scheme_and_an_unusable_one_is_named(
    pool_of, provider, second, monkeypatch
):
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", second.url.removeprefix("http://"))
    ask(pool_of(endpoints(provider)))
    assert (len(second.calls("getSlot")), provider.calls("getSlot")) == (1, [])
    monkeypatch.setenv("http_proxy", f"socks5://{SECRET}@127.0.0.1:1")
    with pytest.raises(UsageError, match=r"^HTTP_PROXY is not the URL of an http or https proxy$"):
        pool_of(endpoints(provider))
