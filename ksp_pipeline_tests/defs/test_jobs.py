"""The jobs of the Launchpad."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ksp_pipeline.backfill.campaign import run_campaign
from ksp_pipeline.backfill.request import Request
from ksp_pipeline.simulator import account_keys, faults, rewrites, signature
from ksp_pipeline.store.subjects import parse_target
from ksp_pipeline_tests.building import endpoints, sql, stored_bytes, true_bytes
from ksp_pipeline_tests.defs.running import failure_of, key, output_of, wait_until, write_settings

SECRET = "hunter2secret"


def test_a_campaign_combines_a_range_an_address_and_pasted_signatures(dagster, store, chain):
    listed = [signature(it) for it in chain.block(130)["transactions"][:2]]
    payer = account_keys(chain.block(135)["transactions"][0])[0]
    config = {
        "range": "103..112",
        "addresses": [{"address": payer, "min_slot": 135, "max_slot": 135}],
        "signatures": ["signature\r\n" + "\r\n".join(listed)],
    }
    shown = output_of(dagster.run("campaign", fetch=config))
    assert {it["slots"]: it["transactions"] for it in shown["verdicts"]}["103..112"] == 48
    assert stored_bytes(store)[:48] == true_bytes(chain, 103, 112)
    beyond = sql(store, "select distinct slot from ksp.transactions where slot > 112 order by 1")
    assert beyond == [(130,), (135,)]


def test_progress_shows_while_a_run_is_going(dagster, provider, monkeypatch):
    monkeypatch.setattr("ksp_pipeline.defs.metadata._FIRST_PROGRESS", 0.1)
    provider.script("getBlock", faults.Stall(1), on=[110])
    run_id = dagster.run("campaign", fetch={"range": "100..118"}).run_id
    lines = [it.user_message for it in dagster.instance.all_logs(run_id)]
    assert [it for it in lines if "/19 slots" in it and "tx/s" in it]


def test_bad_input_fails_with_its_cause(dagster):
    for config, words in [
        ({}, "nothing to fetch"),
        ({"range": "120..110"}, "reversed"),
        ({"range": "130..9999"}, "in the future"),
        ({"range": "110", "endpoints": ["z"]}, "none of these ids: a"),
        ({"signatures": ["1" * 64, "oops"]}, "line 2"),
    ]:
        assert words in failure_of(dagster.run("campaign", fetch=config))


def test_campaigns_are_listed_cancelled_and_resumed(dagster, provider, store, chain):
    stall = provider.script("getBlock", faults.Stall(), on=[110])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            run_campaign, store, endpoints(provider), Request(ranges=["100..118"]), "cli"
        )
        wait_until(lambda: stall.hits)
        (listed,) = output_of(dagster.run("list_campaigns"))["campaigns"]
        assert (listed["state"], listed["ranges"]) == ("running", "100..118")
        assert dagster.run("cancel_campaign", cancel={"id": listed["id"]}).success
        assert running.result().cancelled
    stall.cancel()
    assert not dagster.tick("gap_repair").run_requests

    assert dagster.run("resume_campaign", resume={"id": listed["id"]}).success
    assert stored_bytes(store) == true_bytes(chain, 100, 118)
    assert [it.state for it in store.campaigns.latest()] == ["complete"]
    assert "no campaign 99" in failure_of(dagster.run("cancel_campaign", cancel={"id": 99}))


def test_an_operator_promotes_reopens_and_restores(dagster, second, store, chain):
    target = signature(chain.block(101)["transactions"][0])
    second.rewrite(rewrites.changed_fee(where=rewrites.signed(target)))
    assert dagster.run("campaign", fetch={"range": "101", "route": "failover"}).success
    assert dagster.run("campaign", fetch={"range": "101", "route": "cross-check"}).success
    first, other = (it.hash.hex() for it in store.detail(parse_target(target)).variants)

    def decide(action, **more):
        config = {"target": target, "action": action, "reason": "checked", **more}
        return dagster.run("decide_case", decision=config)

    assert "meta.fee" in failure_of(decide("merge"))
    assert "changed" in failure_of(decide("keep", revision=99))
    assert output_of(decide("promote", variant=other[:8]))["canonical"] == other
    assert output_of(decide("restore"))["canonical"] == first
    assert stored_bytes(store) == true_bytes(chain, 101, 101)
    assert store.activity.totals().open_cases == 0
    assert decide("reopen").success
    assert store.activity.totals().open_cases == 1


@pytest.mark.parametrize(
    "fault", [faults.RpcError(-32000, f"key {SECRET}"), faults.Http(401, f"key {SECRET}")]
)
def test_a_secret_reaches_no_event(dagster, ksp_home, provider, store, fault, capfd):
    write_settings(ksp_home, f"{provider.url}/{SECRET}?api-key={SECRET}")
    provider.script("getBlock", fault, on=[103])
    assert not dagster.run("archive_partition", key(100)).success
    provider.script("http", fault)
    assert not dagster.run("campaign", fetch={"range": "110"}).success
    assert dagster.run("examine_endpoints").success
    said = [dagster.tick("new_partitions").skip_message, *capfd.readouterr()]
    for table in ("event_logs", "runs", "asset_check_executions"):
        said += [row for (row,) in sql(store, f"select t::text from ksp_dagster.{table} t")]
    assert len(said) > 20
    assert not [it for it in said if SECRET in it or provider.url in it]
