import functools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxregret.compiler import cuda, host
from jaxregret.compiler.kernel import as_kernel, launch_of
from jaxregret.compiler.program import UnsupportedError
from jaxregret.core import cache
from jaxregret.core.tables import add_at, read
from tests.reference.kernels import assert_same

pytestmark = pytest.mark.gpu


def mix(a, b, c):
    return {"sum": 100 * a + 10 * b + c, "first": a}


def built():
    return {path for path in cache.folder().iterdir() if path.suffix in (".so", ".cubin")}


def test_nested_vmaps_are_one_launch():
    def batched(function):
        inner = jax.vmap(function, (0, None, 1))
        return jax.vmap(jax.vmap(inner, (None, 0, None)), (0, None, None))  # `a` skips the middle axis

    arguments = np.arange(24).reshape(3, 4, 2), np.arange(10).reshape(5, 2), np.arange(8).reshape(2, 4)
    program = jax.jit(batched(functools.partial(as_kernel, mix)))
    assert_same(jax.device_get(program(*arguments)), jax.device_get(batched(mix)(*arguments)))
    assert program.lower(*arguments).as_text().count("custom_call") == 1


def test_new_numbers_and_batch_sizes_build_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXREGRET_CACHE", str(tmp_path))  # another worker may add to the shared one meanwhile

    def outer(scale, xs):
        return jax.vmap(lambda x: as_kernel(lambda x: x * scale + np.arange(3.0), x))(xs)  # it closes over a tracer

    assert jax.jit(outer)(2.0, np.ones((1, 3))).tolist() == [[2, 3, 4]]
    before = built()
    assert jax.jit(outer)(3.0, np.ones((100, 3))).tolist() == [[3, 4, 5]] * 100
    assert outer(jnp.array(3.0), np.ones((0, 3))).shape == (0, 3)
    assert built() == before != set()


@pytest.mark.slow
def test_another_process_finds_the_kernel_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXREGRET_CACHE", str(tmp_path))  # other workers write to the shared one
    script = """
import jax, numpy
from jaxregret.compiler.kernel import as_kernel
from tests.reference.random_programs import random_program
program, shape = random_program(2)
as_kernel(program, *numpy.ones((3, *shape), "int32"))[0].block_until_ready()
"""
    before, changes = built(), []
    for hash_seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)
        changes.append({(path, path.stat().st_ino) for path in built() - before})
    assert changes[0] == changes[1] != set()


def test_when_a_build_fails_the_replacement_makes_the_same_calls(monkeypatch):
    monkeypatch.setattr(host, "command", lambda command=host.command: (*command(), "-Dwork=1"))
    errors = []

    def otherwise(error):
        errors.append(str(error))
        return mix

    def batched(function):
        return jax.vmap(jax.vmap(function, (0, None, None)), (None, 0, None))

    arguments = np.arange(3), np.arange(4), 7
    with jax.default_device(jax.devices("cpu")[0]):
        ours = jax.jit(batched(functools.partial(as_kernel, mix, otherwise=otherwise)))(*arguments)
    assert_same(jax.device_get(ours), jax.device_get(batched(mix)(*arguments)))
    assert ["could not build it" in error for error in errors] == [True]


def test_a_function_may_read_a_large_table_of_its_own():
    table = np.arange(5000, dtype=np.int32) ** 2

    def squares(i):
        return jnp.asarray(table)[i], jax.jit(lambda: jnp.asarray(table[::-1])[i])()

    assert [x.tolist() for x in jax.vmap(functools.partial(as_kernel, squares))(np.array([3, 4999]))] == [
        [9, 4999**2],
        [4996**2, 0],
    ]


def test_random_keys_go_in_and_come_out():
    outside = jax.random.key(5)

    def draw(key):
        return jax.random.fold_in(key, 1), jax.random.randint(key, (), 0, 1000) + jax.random.randint(outside, (), 0, 9)

    keys = jax.random.split(jax.random.key(0), 4)
    ours, theirs = jax.vmap(functools.partial(as_kernel, draw))(keys), jax.vmap(draw)(keys)
    assert all((one == other).all() for one, other in zip(ours, theirs, strict=True))


def test_a_step_that_touches_one_row_of_a_large_table_neither_copies_nor_derives_the_table():
    def count(steps):
        def step(t, counts):
            shares = counts / (1 + counts.sum(1, keepdims=True))
            row = t % len(counts)
            return lax.cond(t % 3 > 0, lambda: add_at(counts, row, read(shares, row).argmin(), by=1), lambda: counts)

        return lax.fori_loop(0, steps, step, jnp.zeros((1000, 4), int)).sum(0)

    assert cuda.source(launch_of(count, (0,), (), 1)).scratch_bytes == 1000 * 4 * 4
    assert as_kernel(count, 9000).tolist() == [2000, 2000, 1000, 1000]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: jnp.linalg.eigvalsh(x), "lapack_ssyevd_ffi"),
        (lambda x: jnp.convolve(x[0], x[1]), "the operation convolution"),
        (lambda x: x.astype(jnp.bfloat16), "the type bf16"),
        (lambda x: jax.jit(lambda i: jnp.asarray(np.arange(10**6))[i])(x.argmax()), "1,000,000 elements"),
        (lambda x: x.view(jnp.uint8), "bitcast_convert"),
        (lambda x: jax.debug.print("{}", x), "jax.debug.print"),
        (lambda x: jax.pure_callback(np.sin, x, x), "callback"),
    ],
)
def test_what_cannot_be_translated_is_named(function, named):
    with pytest.raises(UnsupportedError, match=named):
        as_kernel(function, np.eye(3))
