"""Sensors and schedules, a tick at a time."""

import pytest
from dagster import DagsterRunStatus

from ksp_pipeline.defs import chain as chain_defs
from ksp_pipeline.defs.definitions import defs
from ksp_pipeline.defs.launcher import SILENT_CHECKS
from ksp_pipeline.defs.partitions import NAME, add_partitions, slots_of
from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline_tests.building import acquire, stored_bytes, true_bytes
from ksp_pipeline_tests.defs.running import (
    GREEN,
    WIDTH,
    failure_of,
    key,
    output_of,
    write_settings,
)


def add_run(dagster, job, status):
    return dagster.instance.create_run_for_job(defs.resolve_job_def(job), status=status)


def test_partitions_are_added_in_order_as_the_chain_grows(dagster, chain, provider):
    chain.advance(25)
    assert "Partitions added: 2" in dagster.tick("new_partitions").skip_message
    assert dagster.instance.get_dynamic_partitions(NAME) == [key(it) for it in range(0, 170, 10)]
    provider.down()
    assert "tip is unknown" in dagster.tick("new_partitions").skip_message
    with pytest.raises(UsageError, match="larger partition_width"):
        add_partitions(dagster.instance, WIDTH, 10**9)
    with pytest.raises(UsageError, match="not a partition that KSP added"):
        slots_of("2027-01")


def test_the_schedule_takes_each_finished_partition_once(dagster, chain):
    def due():
        return dagster.tick_schedule("finished_partitions").run_requests

    (request,) = due()
    assert dagster.run("archive_partition", request.partition_key, tags=request.tags).success
    assert dagster.status(key(130)) == GREEN
    assert not due()
    chain.advance_to(159)
    assert [it.partition_key for it in due()] == [key(140), key(150)]
    chain.advance_to(5000)
    assert len(due()) == chain_defs.MOST_BEHIND


def test_gap_repair_closes_small_gaps_and_leaves_large_ones_to_a_person(
    dagster, ksp_home, store, chain
):
    with (ksp_home / "ksp.toml").open("a") as file:
        file.write("\n[repair]\nmax_slots = 10\n")
    store.coverage.ask(ALL, SlotRange(100, 104))
    store.coverage.ask(ALL, SlotRange(121, 139))
    (request,) = dagster.tick("gap_repair").run_requests
    config = request.run_config["ops"]["close_gaps"]["config"]
    assert dagster.run("repair_gaps", close_gaps=config).success
    assert stored_bytes(store) == true_bytes(chain, 100, 104)
    assert "Parked slots: 19" in dagster.tick("gap_repair").skip_message
    assert dagster.run("repair_gaps").success
    assert not store.coverage.gaps()
    add_run(dagster, "repair_gaps", DagsterRunStatus.NOT_STARTED)
    assert "under way" in dagster.tick("gap_repair").skip_message


def test_retention_prunes_only_when_set_and_pruned_stays_green(dagster, ksp_home, provider, store):
    acquire(store, [provider], 100, 139)
    assert "not set" in dagster.tick_schedule("retention").skip_message
    write_settings(ksp_home, provider.url, keep_last_slots=25)
    assert dagster.tick_schedule("retention").run_requests
    assert output_of(dagster.run("prune_old_slots"))["transactions_pruned"] == 48
    assert not dagster.tick("change_feed").run_requests
    assert dagster.status(key(100)) == GREEN
    assert not dagster.tick("gap_repair").run_requests


def test_the_live_sensor_counts_a_waiting_run_and_backs_off_after_failures(
    dagster, store, ksp_home
):
    assert dagster.tick("live_worker").run_requests and store.runs.live_wanted()
    waiting = add_run(dagster, "live", DagsterRunStatus.STARTING)
    assert not dagster.tick("live_worker").run_requests
    dagster.instance.delete_run(waiting.run_id)

    write_settings(ksp_home)
    for _ in range(4):
        assert "no public endpoint" in failure_of(dagster.run("live"))
    assert "failed at once" in dagster.tick("live_worker").skip_message
    dagster.tick("change_feed")
    assert not store.runs.live_wanted()


def test_a_run_is_dead_when_its_heartbeat_stands_still(dagster, store):
    run = add_run(dagster, "list_campaigns", DagsterRunStatus.STARTED)

    def health():
        return dagster.instance.run_launcher.check_run_worker_health(run).status.name

    store.runs.begin(run.run_id)
    for _ in range(2 * SILENT_CHECKS):
        assert store.runs.beat(run.run_id) and health() == "RUNNING"
    assert [health() for _ in range(SILENT_CHECKS)][-2:] == ["RUNNING", "FAILED"]
    assert not store.runs.beat(run.run_id)
