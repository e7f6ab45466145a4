import signal
import subprocess
import sys
from itertools import count

from ksp_pipeline.archive.restore import restore
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline_tests.archive import dying
from ksp_pipeline_tests.building import stored_bytes
from ksp_pipeline_tests.reading import narrow
from ksp_pipeline_tests.upkeep import assert_sound, contents, fill_richly

MIDDLE = SlotRange(110, 119)


def test_prune_and_restore_survive_kill_9_after_any_step(database_url, chain, tmp_path):
    command = [sys.executable, "-m", dying.__name__, database_url, tmp_path, *map(str, MIDDLE)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with narrow(database_url) as store, subprocess.Popen(command, **pipes) as driver:

        def kills(action, stride):
            for step in count(1, stride):
                print(action, step, file=driver.stdin, flush=True)
                if (code := int(driver.stdout.readline())) == 0:
                    return
                assert code == -signal.SIGKILL
                assert not store.coverage.gaps()
                yield bool(store.coverage.spans(ALL, "pruned", MIDDLE))

        fill_richly(store, chain)
        before, whole = contents(store), stored_bytes(store)
        outcomes = []
        for pruned in kills("prune", 1):
            outcomes.append(pruned)
            if pruned:
                break
            assert stored_bytes(store) == whole
        assert len(outcomes) > 40 and outcomes[-1]
        assert len(list(tmp_path.iterdir())) == 1

        for pruned in kills("restore", 3):
            assert pruned or stored_bytes(store) == whole
        assert list(restore(store, tmp_path, MIDDLE)) == []
        assert contents(store) == before
        assert_sound(store)
