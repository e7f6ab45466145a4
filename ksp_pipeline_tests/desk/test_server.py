"""`ksp serve`, who it answers, and what it says of the archive's health."""

import re
import signal
import socket
import time
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ksp_pipeline.desk.figures import Costly
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.snapshots import Counters, Snapshot, SourceSnapshot
from ksp_pipeline_tests.desk.serving import Desk, serving
from ksp_pipeline_tests.fixtures import NETWORK
from ksp_pipeline_tests.reading import fill

TOKEN = "0123456789abcdef"
CALL = {"jsonrpc": "2.0", "id": 1, "method": "getSlot"}


def snapshot(**fields):
    now = datetime.now(UTC)
    source = SourceSnapshot(
        id="poll",
        kind="http-blocks",
        role="redundant",
        priority=0,
        required=True,
        state="Streaming",
        health="Healthy",
        continuity="proven",
        error=None,
        slot=140,
        lag_slots=2,
        queued_bytes=0,
        counters=Counters(reconnects=3),
    )
    fields = {"state": "Running", "health": "Healthy", "sources": [source]} | fields
    return Snapshot(
        run="r", sequence=1, time=now, started_at=now, activity="", scope="all", **fields
    )


def scrape(desk):
    families = text_string_to_metric_families(desk.get("/metrics").raise_for_status().text)
    return {
        (it.name, *sorted(it.labels.values())): it.value for each in families for it in each.samples
    }


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_serves_on_loopback_and_stops_quietly(ksp, stop):
    with ksp.start("serve", "--port", 0) as process:
        try:
            said = process.stderr.readline()
            assert said.startswith("The Desk is at"), said + process.stderr.read()
            with Desk(re.search(r"http://127.0.0.1:\d+", said)[0]) as desk:
                assert "Store Desk" in desk.get("/").text
                assert desk.get("/static/desk.css").headers["content-type"].startswith("text/css")
                assert desk.result("getHealth") == "ok"
        finally:
            process.send_signal(stop)
        assert process.communicate() == ("", "")


def test_the_command_refuses_a_taken_port_and_an_open_address_without_a_token(ksp):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "is in use" in ksp("serve", "--port", port, status=1).stderr
        refusal = ksp("serve", "--host", "0.0.0.0", "--port", port, status=2)
        assert "KSP_DESK_TOKEN" in refusal.stderr
        ksp.environment["KSP_DESK_TOKEN"] = "short"
        assert "too short" in ksp("serve", "--port", port, status=2).stderr


def test_without_a_token_only_loopback_names_and_its_own_pages_are_answered(desk):
    for host in ("localhost:8000", "LOCALHOST", "[::1]:3001", "127.0.0.1"):
        assert desk.get("/", headers={"host": host}).status_code == 200
    for host in ("desk.invalid", "localhost.invalid", "127.0.0.1.invalid:80"):
        assert desk.get("/", headers={"host": host}).status_code == 403
        assert desk.post("/rpc", json=CALL, headers={"host": host}).status_code == 403
    for headers, status in [
        ({"origin": desk.root}, 200),
        ({"origin": "http://site.invalid"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
    ]:
        assert desk.post("/rpc", json=CALL, headers=headers).status_code == status
    assert "default-src 'none'" in desk.get("/nowhere").headers["content-security-policy"]


def test_a_token_guards_all_but_health(store):
    with serving(store, TOKEN) as desk:
        for path in ("/", "/cases", "/metrics", "/rpc"):
            assert desk.get(path).status_code == 401
        for wrong in ("Bearer wrong", "Bearer", "Basic %%%"):
            assert desk.get("/", headers={"authorization": wrong}).status_code == 401
        assert desk.get("/health").status_code == 200
        assert desk.get("/", auth=("anyone", TOKEN), headers={"host": "desk.invalid"}).is_success
        desk.headers["authorization"] = f"Bearer {TOKEN}"
        assert desk.result("getSlot") == 0
        foreign = desk.post("/rpc", json=CALL, headers={"origin": "http://site.invalid"})
        assert foreign.status_code == 403


def test_health_follows_the_live_worker(store, desk):
    def status():
        response = desk.get("/health")
        found = response.json()["status"]
        assert response.status_code == (200 if found == "ok" else 503)
        return found

    assert status() == "ok"
    store.runs.want_live(True)
    assert status() == "absent"
    lease = store.workers.lease()
    for fields, expected in [
        ({"health": "Degraded"}, "ok"),
        ({"health": "Unhealthy"}, "unhealthy"),
        ({"state": "Stopped"}, "absent"),
        ({"state": "Faulted", "error": "store"}, "faulted"),
        ({"lag_seconds": 121, "lag_slots": 300}, "behind"),
    ]:
        lease.publish(snapshot(**fields))
        assert status() == expected
        assert ('role="alert"' in desk.get("/").raise_for_status().text) == (expected != "ok")
    error = desk.call("getHealth")["error"]
    assert (error["code"], error["data"]) == (-32005, {"numSlotsBehind": 300})
    lease.publish(snapshot())
    lease.close()
    eventually(lambda: status() == "faulted")


def test_metrics_parse_and_count(store, chain, desk):
    fill(store, chain, without={110})
    lease = store.workers.lease()
    lease.publish(snapshot(tip=142))
    samples = scrape(desk)
    lease.close()
    expected = {
        ("ksp_store_up",): 1,
        ("ksp_healthy",): 1,
        ("ksp_transactions",): 36 * 6,
        ("ksp_slots", "all", "gap"): 1,
        ("ksp_endpoint_blocks_served_total", "a"): 36,
        ("ksp_worker_tip",): 142,
        ("ksp_source_reconnects_total", "poll"): 3,
    }
    assert {key: samples[key] for key in expected} == expected


def test_it_outlives_postgres(own_cluster):
    with Store(own_cluster.url(), NETWORK) as store, serving(store) as desk:
        assert desk.get("/").is_success
        own_cluster.stop()
        assert desk.get("/health").json()["status"] == "store_unavailable"
        assert scrape(desk) == {("ksp_store_up",): 0, ("ksp_healthy",): 0}
        assert desk.code("getSlot") == -32005
        response = desk.get("/cases")
        assert response.status_code == 503 and "Postgres is not reachable" in response.text
        own_cluster.start()
        assert desk.get("/").is_success


def test_a_slow_figure_is_kept_and_renewed_in_the_background(monkeypatch):
    monkeypatch.setattr("ksp_pipeline.desk.figures._CHEAP_SECONDS", -1)
    figure = Costly(iter(range(1000)).__next__)
    assert [figure(), figure()] == [0, 0]
    monkeypatch.setattr("ksp_pipeline.desk.figures._KEPT_SECONDS", -1)
    figure = Costly(iter(range(10**6)).__next__)
    assert [figure(), figure()] == [0, 0]
    eventually(figure)
