"""An output folder after a kill, a full disk or damage, on a file system without locks, and from earlier releases."""

import errno
import os
import random
import resource
import shutil
import signal
import stat
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import jaxregret as rg
from jaxregret.studies import execution, stores
from jaxregret.studies.batches import BatchRunner
from jaxregret.studies.configuration import as_rounded
from jaxregret.studies.migrations import MigratingFolder

RIVER, LEARNER, HERE = rg.envs.riverswim(6), rg.learners.ucrl2(), Path(__file__).parent


def study(seeds, horizon=300, **options):
    return rg.study({"riverswim": RIVER}, LEARNER, seeds=seeds, horizon=horizon, progress=False, **options)


def stored_parts(folder):
    return [
        stores.read_part(file, fields_of=MigratingFolder.part_fields)[0] for file in folder.glob("cells/part-*.npz")
    ]


def test_ctrl_c_keeps_every_step(tmp_path, monkeypatch, steps_taken):
    whole, advance, calls = study(5, 1e6), BatchRunner.advance, []

    def press_in_the_second_call(*given):
        calls.append(given[-1].max())
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(1.5)
        return advance(*given)

    steps_taken()
    monkeypatch.setattr(BatchRunner, "advance", press_in_the_second_call)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.raises(KeyboardInterrupt):
        study(5, 1e6, out=tmp_path, workers=1)
    signal.signal(signal.SIGINT, handler)
    assert [part.time for part in stored_parts(tmp_path)] == [calls[1]]
    study([3], 1e6, out=tmp_path)
    xr.testing.assert_identical(study(5, 1e6, out=tmp_path), whole)
    assert steps_taken() == 5e6
    assert all(part.is_finished for part in stored_parts(tmp_path))


def test_a_running_state_takes_the_place_of_the_one_before(tmp_path, monkeypatch):
    advance, counts = BatchRunner.advance, []
    monkeypatch.setattr(execution, "SECONDS_PER_SAVE", 0)
    monkeypatch.setattr(execution, "_STEPPING_PER_SAVING", 0)
    monkeypatch.setattr(
        BatchRunner, "advance", lambda *given: counts.append(len(stored_parts(tmp_path))) or advance(*given)
    )
    study(5, 1e6, out=tmp_path, workers=1, keep_states=False)
    assert counts[:4] == [0, 1, 1, 1]
    assert [part.has_states for part in stored_parts(tmp_path)] == [False]


@pytest.mark.parametrize("damage", [lambda data: data[:-500], lambda data: data[:3000] + bytes(500) + data[3500:]])
def test_a_damaged_file_is_named_and_computed_again(tmp_path, damage):
    whole = study(5, out=tmp_path, workers=1)
    (tmp_path / "study.nc").unlink()
    [file] = tmp_path.glob("cells/part-*")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.warns(RuntimeWarning, match=f"{file.name} is damaged"):
        xr.testing.assert_identical(study(5, out=tmp_path), whole)


def test_a_state_is_on_the_disk_before_the_one_before_it_is_deleted(tmp_path, monkeypatch):
    events, fsync, unlink = [], os.fsync, Path.unlink

    def noted_fsync(file):
        events.append("folder" if stat.S_ISDIR(os.fstat(file).st_mode) else "file")
        fsync(file)

    def noted_unlink(file, **options):
        events.extend(["deleted"] * file.match("part-*"))
        unlink(file, **options)

    monkeypatch.setattr(execution, "SECONDS_PER_SAVE", 0)
    monkeypatch.setattr(execution, "_STEPPING_PER_SAVING", 0)
    monkeypatch.setattr(os, "fsync", noted_fsync)
    monkeypatch.setattr(Path, "unlink", noted_unlink)
    study(5, 20_000, out=tmp_path, workers=1)
    assert events[:7] == ["file", "folder"] * 3 + ["deleted"]  # the labels, and two states


@pytest.mark.parametrize("where", [(np, "load"), (zipfile, "_EndRecData")])
def test_a_stale_handle_of_nfs_costs_no_file(tmp_path, monkeypatch, where):
    def stale(*_, **__):
        raise OSError(errno.ESTALE, "Stale file handle")

    study(5, out=tmp_path, workers=1)
    known, late = (stores.Folder(tmp_path) for _ in range(2))
    [part] = known.scan()
    with monkeypatch.context() as patch:
        patch.setattr(*where, stale)
        assert (late.scan(), known.read(part, "results")) == ([], None)
    assert len(late.scan()) == 1


def test_a_newer_folder_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stores, "FORMAT_VERSION", 99)
        study(2, out=tmp_path)
    with pytest.raises(ValueError, match="has format 99"):
        study(2, out=tmp_path)


def test_the_study_file_alone_is_enough_to_go_on_from(tmp_path, steps_taken):
    whole = study(12)
    rg.save(whole.isel(seed=slice(10)), tmp_path / "study.nc")
    steps_taken()
    with pytest.warns(RuntimeWarning, match="saved by you"):
        xr.testing.assert_identical(study(12, out=tmp_path), whole)
    assert steps_taken() == (4 + 2) * 300, "four to check, and the new ones"


@pytest.mark.parametrize(("limit", "lost"), [(100_000, 400), (700_000, 0)])
def test_a_study_resumes_after_the_disk_fills(tmp_path, monkeypatch, steps_taken, limit, lost):
    whole, limits = study(700), resource.getrlimit(resource.RLIMIT_FSIZE)
    study(300, out=tmp_path)
    monkeypatch.setattr(stores, "BYTES_PER_FILE", 1)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            study(700, out=tmp_path, workers=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    steps_taken()
    xr.testing.assert_identical(study(700, out=tmp_path), whole)
    assert steps_taken() == lost * 300
    assert not list(tmp_path.rglob(".saving*"))


# It saves after every call, in two halves with a pause between, so that many signals come in the middle of a save.
SLOW_TO_SAVE = """
import io, sys, time
import jaxregret as rg
from jaxregret.studies import execution, stores

def write_part(file, *piece, write=stores.write_part):
    write(whole := io.BytesIO(), *piece)
    file.write(whole.getvalue()[:2000])
    file.flush()
    print("saving", flush=True)
    time.sleep(0.1)
    file.write(whole.getvalue()[2000:])

stores.write_part, stores.SECONDS_PER_FILE = write_part, 0
execution.SECONDS_PER_SAVE, execution._STEPPING_PER_SAVING, execution.SECONDS_PER_CALL = 0, 0, 0.03
envs = {"riverswim": rg.envs.riverswim(6)}
rg.study(envs, rg.learners.ucrl2(), seeds=16, horizon=4e7, out=sys.argv[1], progress=False)
"""


@pytest.mark.slow
def test_a_study_that_is_killed_again_and_again_ends_with_the_same_numbers(tmp_path, steps_taken):
    whole, chance, kept = study(16, 4e7), random.Random(0), [0]
    for killer, delay in [
        (signal.SIGKILL, 0),
        (signal.SIGTERM, chance.random() / 2),
        (signal.SIGKILL, chance.random() / 2),
    ]:
        with subprocess.Popen([sys.executable, "-c", SLOW_TO_SAVE, tmp_path], stdout=subprocess.PIPE) as process:
            for _ in range(chance.randint(6, 10)):
                process.stdout.readline()
            time.sleep(delay)
            process.send_signal(killer)
        assert process.returncode == -killer
        furthest = {
            seed: part.time for part in sorted(stored_parts(tmp_path), key=lambda x: x.time) for seed in part.seeds
        }
        kept.append(sum(furthest.values()))
    assert (np.diff(kept) > 0).all()
    drafts = list(tmp_path.glob("cells/.saving-*"))
    assert drafts
    for draft in drafts:
        os.utime(draft, (0, 0))
    steps_taken()
    xr.testing.assert_identical(study(16, 4e7, out=tmp_path), whole)
    assert steps_taken() == 16 * 4e7 - kept[-1]
    assert not list(tmp_path.glob("cells/.saving-*"))


MINE = """
class Mine(rg.learners.Learner):
    def act(self, memory, experience, key):
        return (experience.steps % 5 > 0).astype(int)
"""


def pinned_study(source=MINE, **options):
    """The study of the pinned folders. Seeds 0 to 5 are finished, and it was killed on its way to 12."""
    exec(source, names := {"rg": rg, "__name__": "mine"})
    learners = {"ucrl2": rg.vary(rg.learners.ucrl2, scale=[0.1, 0.3]), "mine": names["Mine"]()}
    asked = {"seeds": 12, "horizon": 300, "times": [10, 100], "measures": {"loss": rg.measures.epsilon_regret()}}
    return rg.study({"river": rg.envs.riverswim(3, noise="bernoulli")}, learners, progress=False, **asked | options)


@pytest.mark.slow
@pytest.mark.parametrize("has_study_file", [True, False])
def test_a_killed_folder_of_format_1_resumes(tmp_path, steps_taken, has_study_file):
    folder, whole = shutil.copytree(HERE / "released/afc62c5-killed", tmp_path / "out"), pinned_study(schedule="map")
    if not has_study_file:
        (folder / "study.nc").unlink()
        with pytest.raises(ValueError, match="left unfinished"):
            pinned_study(out=folder, horizon=400)
    else:
        with pytest.raises(ValueError, match=r"the runs of 'mine' do not repeat \(jaxregret was 0\.1\.0"):
            pinned_study(MINE.replace("5", "4"), out=shutil.copytree(folder, tmp_path / "copy"))
    steps_taken()
    with pytest.warns(RuntimeWarning, match="repeated and agree") if has_study_file else np.errstate():
        resumed = pinned_study(out=folder)
    xr.testing.assert_allclose(resumed.drop_vars("schedule"), whole.drop_vars("schedule"))
    assert resumed["schedule"].to_numpy().ravel().tolist() == ["map"] * 2 + ["map" if has_study_file else "kernel"] * 2
    # The journal has seeds 6 to 11 of two of the three cells.
    assert steps_taken() == 300 * (3 * 4 + 6 if has_study_file else 2 * 4 + 2 * 6 + 12)
    assert resumed.attrs["jaxregret_version"] == f"0.1.0, {rg.__version__}"
    assert sorted(path.name for path in folder.iterdir()) == ["cells", "study.nc"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The traces", "ignore:Between these studies")
def test_a_killed_folder_of_format_2_resumes_in_a_later_release(tmp_path, monkeypatch, steps_taken):
    """It has seeds 6 to 11 of one cell finished, and of the next at step 171."""
    folder, whole = shutil.copytree(HERE / "format-2", tmp_path / "out"), pinned_study(schedule="map")
    stored = rg.load(folder)
    assert stored["env_config"].item() == as_rounded(whole["env_config"].item()) != whole["env_config"].item()
    xr.testing.assert_allclose(
        stored.drop_vars("env_config"), whole.isel(seed=slice(6)).drop_vars(["schedule", "env_config"])
    )
    older, newer = (each.sel(learner=["ucrl2"]) for each in (stored, whole))
    xr.testing.assert_allclose(rg.merge([older, newer.isel(seed=slice(6, None))]), newer)
    assert sorted(part.time for part in stored_parts(folder)) == [171, 300, 300, 300, 300]
    monkeypatch.setattr(rg, "__version__", "9")
    steps_taken()
    xr.testing.assert_allclose(pinned_study(out=folder), whole)
    assert steps_taken() <= 300 * (3 * 4 + 2 * 6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The traces")
def test_a_killed_folder_of_format_3_resumes_in_a_later_release(tmp_path, monkeypatch, steps_taken):
    """UCRL2 is under "map", and `Mine`, which rounds nothing, under "kernel". One cell was killed at step 171."""
    folder, whole = shutil.copytree(HERE / "format-3", tmp_path / "out"), pinned_study(schedule="map")
    whole["schedule"].loc["mine"] = "kernel"
    xr.testing.assert_allclose(rg.load(folder), whole.isel(seed=slice(6)))
    held = sorted((part.time, part.schedule) for part in stored_parts(folder))
    assert held == [(171, "map"), (300, "kernel"), (300, "map"), (300, "map"), (300, "map")]
    monkeypatch.setattr(rg, "__version__", "9")
    steps_taken()
    xr.testing.assert_allclose(pinned_study(out=folder), whole)
    assert steps_taken() <= 300 * (3 * 4 + 2 * 6)


@pytest.mark.slow
@pytest.mark.quick_compiler
@pytest.mark.filterwarnings("ignore:The traces")
def test_a_killed_folder_of_format_4_resumes_in_a_later_release(tmp_path, monkeypatch, steps_taken):
    """One more learner has other seeds, an earlier table counts episodes, and one cell was killed at step 171."""
    folder, whole = shutil.copytree(HERE / "format-4", tmp_path / "out"), pinned_study(schedule="map")
    with pytest.warns(RuntimeWarning, match="also has runs of uniform over 20 episodes"):
        stored = rg.load(folder)
    assert stored["has_run"].sum("seed").max("scale").squeeze().to_numpy().tolist() == [6, 6, 2]
    xr.testing.assert_allclose(
        rg.merge([stored.sel(learner=["ucrl2", "mine"], seed=range(6))]), whole.isel(seed=slice(6))
    )
    episodic = rg.load(*folder.glob("earlier/*"))
    xr.testing.assert_allclose(rg.rerun(episodic, progress=False), episodic)
    assert min(part.time for part in stored_parts(folder) if part.origin.unit == "steps") == 171
    monkeypatch.setattr(rg, "__version__", "9")
    steps_taken()
    xr.testing.assert_allclose(pinned_study(out=folder), whole)
    assert steps_taken() <= 300 * (3 * 4 + 3 * 6)
    assert not list(folder.glob("study-edited-*"))


def test_a_damaged_journal_is_named(tmp_path):
    (tmp_path / "unfinished-0.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(ValueError, match=r"is damaged .* delete it"):
        study(4, out=tmp_path)


NO_LOCKS = """
#include <errno.h>
int flock(int file, int operation) { return errno = ENOLCK, -1; }
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="LD_PRELOAD")
def test_two_commands_add_to_one_folder_at_once_on_a_file_system_without_locks(tmp_path, steps_taken):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "no.so"], input=NO_LOCKS.encode(), check=True
    )
    study(1, out=tmp_path / "out")
    command = [
        sys.executable,
        "-m",
        "jaxregret",
        "run",
        tmp_path / "out",
        "--out",
        tmp_path / "out",
        "--quiet",
        "--seeds",
    ]
    environment = os.environ | {"LD_PRELOAD": str(tmp_path / "no.so")}
    jobs = [subprocess.Popen([*command, seeds], env=environment) for seeds in ("1:4", "4:9")]
    assert [job.wait() for job in jobs] == [0, 0]
    whole = study(9)
    steps_taken()
    xr.testing.assert_identical(study(9, out=tmp_path / "out"), whole)
    assert steps_taken() == 0


def test_a_save_that_meets_a_full_disk_anywhere_raises_and_leaves_the_older_file(tmp_path):
    path, limits = tmp_path / "study.nc", resource.getrlimit(resource.RLIMIT_FSIZE)
    dataset = rg.load(Path(__file__).with_name("format-1.nc"))
    rg.save(dataset, path)
    for limit in np.linspace(0, path.stat().st_size - 1, 12, dtype=int).tolist():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                rg.save(dataset, path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    xr.testing.assert_identical(rg.load(path), dataset)
    assert list(tmp_path.iterdir()) == [path]
