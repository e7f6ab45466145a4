import os
import pty
import signal
from contextlib import suppress
from random import Random

import psutil
import pytest

from ksp_pipeline.raw.networks import NETWORKS
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.simulator import Provider, faults, is_vote, rewrites, signature
from ksp_pipeline.simulator.accounts import BUSY, RARE
from ksp_pipeline_tests.building import sql, stored_bytes, true_bytes
from ksp_pipeline_tests.campaigning import fetched, stored_signatures, until, whole_blocks
from ksp_pipeline_tests.reading import entries, mentioning

UNKNOWN = signature_text(Random(1).randbytes(64))


def assert_whole(store, chain):
    assert stored_bytes(store) == true_bytes(chain, 100, 140)
    assert stored_signatures(store) == list(map(signature, entries(chain)))
    assert store.activity.totals().transactions == len(entries(chain))
    assert store.coverage.gaps() == []


def test_it_ends_with_a_verdict_and_skips_what_is_proven(ksp, store, chain, provider):
    first = ksp("backfill", "100..125", "--rpc", provider.url).stdout
    assert first.startswith("Complete: slots 100..125, scope all: 22 blocks, 4 skipped slots, 132 ")
    assert "Blocks on a single witness: 22." in first
    ksp("backfill", "last:41", "--rpc", provider.url)
    assert whole_blocks(provider) == list(chain.slots())
    again = ksp("backfill", "110..111", "130", "--refetch", "--rpc", provider.url).stdout
    assert "3 blocks, 18 transactions (0 new, 0 differing copies)" in again
    assert_whole(store, chain)


def test_a_newer_version_is_a_visible_gap_until_repair_closes_it(ksp, store, chain, provider):
    assert any(it["version"] == 1 for it in entries(chain))
    provider.rewrite(rewrites.future_version(), on=[110])
    out = ksp("backfill", "100..140", "--rpc", provider.url, status=3).stdout
    assert out.startswith("INCOMPLETE") and "Gaps (1 slot): 110." in out and "-32015" in out
    status = ksp.json("status")
    assert (status["gaps"], status["blocks"], status["transactions"]) == ([[110, 110]], 36, 216)
    assert (status["acquisition_complete"], status["worker"]) == (False, None)
    ksp("repair", "--rpc", provider.url, status=3)
    assert ksp("repair", "111..140").stdout.startswith("No gaps")
    provider.heal()
    assert ksp("repair", "--rpc", provider.url).stdout.startswith("Complete: slots 110,")
    assert_whole(store, chain)


def test_nul_and_large_integers_come_back_exactly(ksp, store, chain, provider):
    awkward = {"logMessages": ["a\0b"], "fee": 2**64 - 1, "computeUnitsConsumed": 2**53 + 1}
    chain.edit(100, lambda block: block["transactions"][0]["meta"].update(awkward))
    ksp("backfill", "100", "--rpc", provider.url)
    assert stored_bytes(store) == true_bytes(chain, 100, 100)
    columns = "select fee, compute_units from ksp.transactions where index = 0"
    assert sql(store, columns) == [(2**64 - 1, 2**53 + 1)]


def test_it_resumes_after_kill_9_with_nothing_lost_or_doubled(ksp, store, chain, provider):
    ksp.environment["KSP_PROCESSES"] = "2"
    provider.script("getBlock", faults.Stall(), on=[112, 130])
    with ksp.start("backfill", "100..140", "--rpc", provider.url) as process:
        until(lambda: store.activity.totals().blocks >= 10)
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert workers
    until(lambda: not any(map(alive, workers)))
    until(lambda: store.campaigns.get(1).state == "killed")
    held = set(store.coverage.witnesses(store.reads.range("100..140", "simnet")))
    assert any(112 in gap.slots.slots for gap in store.coverage.gaps())
    provider.heal()
    provider.requests.clear()
    ksp("backfill", "100..140", "--rpc", provider.url)
    assert not held & set(whole_blocks(provider))
    assert_whole(store, chain)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_two_at_once_store_each_transaction_once_under_one_rate_limit(
    ksp, ksp_home, store, chain, provider
):
    (ksp_home / "ksp.toml").write_text(
        f'[[endpoints]]\nurl = "{provider.url}"\nrequests_per_second = 20\n'
    )
    gate = provider.script("getBlocks", faults.Stall())
    with ksp.start("backfill", "100..140") as one, ksp.start("backfill", "100..140") as other:
        until(lambda: gate.hits == 2)
        gate.cancel()
        ends = [(it.communicate()[0][:8], it.returncode) for it in (one, other)]
    assert ends == [("Complete", 0)] * 2
    times = [it.time for it in provider.calls("getBlock")]
    # With a limit each, they would take half as long. A slow machine only stretches it.
    assert len(times) >= 74 and max(times) - min(times) > 0.75 * len(times) / 20
    assert_whole(store, chain)


@pytest.mark.parametrize("stop", ["cancel", "interrupt"])
def test_a_stopped_campaign_is_parked_and_can_be_resumed(ksp, store, chain, provider, stop):
    stall = provider.script("getBlock", faults.Stall(), on=[130])
    with ksp.start("backfill", "100..140", "--rpc", f"{provider.url}/secret") as process:
        until(lambda: stall.hits)
        if stop == "cancel":
            assert "a campaign is fetching the gaps" in ksp("status").stdout
            refusal = ksp("campaigns", "resume", 1, "--rpc", provider.url, status=2)
            assert "still running" in refusal.stderr
            ksp("campaigns", "cancel", 1)
        else:
            process.send_signal(signal.SIGTERM)
        out, err = process.communicate()
    state = {"cancel": "cancelled", "interrupt": "interrupted"}[stop]
    assert process.returncode == 1 and state in out + err
    assert {it["reason"] for it in ksp.json("status")["parked"]} == {f"campaign 1 was {state}"}
    stall.cancel()
    if stop == "cancel":
        assert "--rpc" in ksp("campaigns", "resume", 1, status=2).stderr
    ksp("campaigns", "resume", 1, "--rpc", provider.url)
    [listed] = ksp.json("campaigns", "list")
    assert (listed["state"], len(listed["runs"]), listed["scopes"]) == ("complete", 2, ["all"])
    assert "secret" not in str(sql(store, "select * from ksp.campaigns"))
    assert_whole(store, chain)


def test_scopes_come_from_the_file_or_the_options(ksp, ksp_home, store, chain, provider):
    (ksp_home / "ksp.toml").write_text(f'no_votes = true\nrpc = ["{provider.url}"]\n')
    assert "Attested by address history" in ksp("backfill", "100..140", "--account", RARE).stdout
    assert stored_signatures(store) == mentioning(chain, RARE)
    status = ksp("status").stdout
    assert f"+no-votes ({RARE}): 100..140" in status and "attested only" in status
    assert "scope no-votes" in ksp("backfill", "100..140").stdout
    assert stored_signatures(store) == [signature(it) for it in entries(chain) if not is_vote(it)]
    ksp("backfill", "100..140", "--votes")
    assert_whole(store, chain)


def test_a_backfill_uses_only_endpoints_with_its_role(ksp, ksp_home, chain, provider):
    with Provider(chain) as reserved:
        (ksp_home / "ksp.toml").write_text(
            f'[[endpoints]]\nid = "fast"\nurl = "{reserved.url}"\nroles = ["live"]\n'
            f'[[endpoints]]\nid = "bulk"\nurl = "{provider.url}"\npriority = 1\n'
        )
        ksp("backfill", "100..104")
        assert not reserved.requests
        out = ksp("backfill", "100..104", "--rpc", "bulk", "--rpc", "fast", "--witnesses", 2).stdout
        assert "single witness: 0" in out and len(whole_blocks(reserved)) == 5
    shown = ksp("campaigns", "show", 2).stdout
    assert all(word in shown for word in ("complete", "100..104", "bulk", "fast"))


def test_an_address_with_its_bounds(ksp, store, chain, provider):
    history = mentioning(chain, BUSY)
    bounds = ("--before", history[-5], "--until", history[5], "--limit", 10, "--min-slot", 100)
    out = ksp("backfill", "--address", BUSY, *bounds, "--rpc", provider.url).stdout
    assert "stopped at the limit of 10" in out
    assert stored_signatures(store) == history[-15:-5]


def test_signatures_from_a_spreadsheet_or_standard_input(ksp, store, chain, provider, tmp_path):
    wanted = mentioning(chain, BUSY)[:12]
    path = tmp_path / "list.csv"
    path.write_text("\r\n".join(["No;Signature", *(f"1;{it}" for it in wanted[:10])]), "utf-8-sig")
    ksp("backfill", "--signatures", path, "--rpc", provider.url)
    typed = "\n".join([*wanted, UNKNOWN])
    out = ksp("backfill", "--signatures", "-", "--rpc", provider.url, input=typed, status=3).stdout
    assert "12 of 13 are stored" in out and f"{UNKNOWN}: no endpoint has it" in out
    assert stored_signatures(store) == wanted
    assert sorted(it for it in fetched(provider) if it != UNKNOWN) == sorted(wanted)
    assert store.coverage.asked() == {}


def test_a_dry_run_estimates_and_stores_nothing(ksp, store, provider):
    out = ksp("backfill", "100..140", "--dry-run", "--rpc", provider.url).stdout
    rows = dict(line.split(None, 1) for line in out.splitlines()[1:])
    assert list(rows) == ["requests", "transactions", "download", "disk", "time"]
    assert (rows["requests"], rows["transactions"]) == ("37", "222")
    assert not (stored_bytes(store) or store.coverage.asked())


def test_a_terminal_shows_a_progress_bar(ksp, provider):
    ksp.environment |= {"TERM": "xterm", "COLUMNS": "120"}
    stall = provider.script("getBlock", faults.Stall(), on=[140])
    ours, theirs = pty.openpty()
    shown = b""
    with ksp.start("backfill", "100..140", "--rpc", provider.url, stderr=theirs) as process:
        os.close(theirs)
        while b"40/41 slots" not in shown:
            shown += os.read(ours, 4096)
        stall.cancel()
        with suppress(OSError):
            while os.read(ours, 4096):
                pass
        assert process.communicate()[0].startswith("Complete")
    os.close(ours)
    assert b"tx/s" in shown and b" left" in shown


def refusal(ksp, provider, *arguments, status=2, **options):
    url = f"{provider.url}/secret?key=secret"
    done = ksp("backfill", *arguments, "--rpc", url, status=status, **options)
    assert "secret" not in done.stderr and "://" not in done.stderr
    assert not done.stdout and len(done.stderr) < 300
    return done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["140..100"], "is reversed: write 100..140"),
        (["100-140"], "is not a range"),
        (["100..141"], "slot 141 is in the future"),
        (["100", "--account", "nonsense"], "'nonsense' is not"),
        (["100", "--limit", 5], "need --address"),
        (["--address", BUSY, "--min-slot", 9, "--max-slot", 8], "reversed"),
        (["--address", BUSY, "--proof"], "needs a range"),
        (["--signatures", "absent.txt"], "absent.txt cannot be read"),
        (["--signatures", "-"], "line 2: 'nonsense'"),
    ],
)
def test_bad_arguments_are_refused_and_ask_for_nothing(ksp, store, provider, arguments, cause):
    assert cause in refusal(ksp, provider, *arguments, input=f"{UNKNOWN}\nnonsense\n")
    assert not (store.coverage.asked() or store.campaigns.latest())


def test_a_misspelt_setting_is_named(ksp, ksp_home, provider):
    (ksp_home / "ksp.toml").write_text("no_vote = true")
    assert "did you mean no_votes?" in refusal(ksp, provider, "100")


def test_an_endpoint_of_another_network_is_refused(ksp, provider):
    ksp.environment["KSP_NETWORK"] = "mainnet"
    provider.genesis_hash = NETWORKS["devnet"].genesis_hash
    assert "it is on devnet, not mainnet" in refusal(ksp, provider, "100")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(None, "unreachable"), (faults.HTML, "HTML"), (faults.CutOff(), "cut off")],
)
def test_a_broken_endpoint_fails_with_its_cause(ksp, provider, fault, cause):
    provider.script("http", fault) if fault else provider.down("http")
    assert cause in refusal(ksp, provider, "100..140", status=1)


def test_broken_replies_for_some_slots_are_gaps_with_their_causes(ksp, provider):
    provider.script("getBlock", faults.HTML, on=[101])
    provider.script("getBlock", faults.CutOff(), on=[110])
    out = ksp("backfill", "100..140", "--rpc", f"{provider.url}/secret", status=3).stdout
    assert "Gaps (2 slots): 101, 110." in out
    assert "HTML" in out and "cut off" in out and "secret" not in out
