import os
import subprocess
import sys

import pytest

from jaxregret.cli.compilation_cache import trim


def test_the_programs_used_longest_ago_go_first(tmp_path):
    for name, used in {"b": 1, "a": 3, "d": 2, "c": 4}.items():
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (used, 0))
    trim(tmp_path, 29)
    assert sorted(os.listdir(tmp_path)) == ["a", "c"]


@pytest.mark.slow
def test_a_second_command_compiles_nothing_new_and_the_cache_can_be_turned_off(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}

    def run(*flags):
        command = [sys.executable, "-m", "jaxregret", "run", "--env", "riverswim:2", "--learner", "uniform", *flags]
        settings = {"JAXREGRET_CACHE": str(tmp_path), "JAXREGRET_NATIVE": "0"}
        printed = subprocess.check_output([*command, "--horizon", "100"], env=environment | settings)
        return printed, sorted(tmp_path.glob("programs/jit_advance*"))

    printed, kept = run("--no-cache")
    assert not kept
    first = run()
    assert len(first[1]) == 1
    assert run() == first == (printed, first[1])
