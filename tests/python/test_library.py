"""Fetching, sweeps, and life among threads and processes."""

import concurrent.futures
import multiprocessing
import os
import pickle
import signal
import socket
import threading
from pathlib import Path

import pytest
from world import python, stats

import archd

VALUE = "template <int> __global__ void value() {}\ntemplate __global__ void value<PICK>();\n"
SLOW = "#include <cub/block/block_radix_sort.cuh>\n" + VALUE


def value_of(image):
    return int(image.kernels[0].signature.split("<")[1].split(">")[0])


def fetch_value(number, client=None):
    client = client or archd.Client()
    return value_of(client.fetch(source=VALUE, options=[f"-DPICK={number}"], target="sm_90"))


def test_the_import_brings_no_other_library_and_starts_no_driver():
    found = python(
        "import archd, sys; print({'numpy', 'cupy', 'torch'} & set(sys.modules),"
        " 'libcuda' in open('/proc/self/maps').read())"
    )
    assert found == "set() False\n"


def test_a_header_edit_gives_another_image_and_a_hit_is_local():
    Path("k.cu").write_text('#include "n.h"\n' + VALUE)
    seen = []
    for number in (1, 2, 2):
        Path("n.h").write_text(f"#define PICK {number}\n")
        image = archd.fetch(Path("k.cu"), target="sm_80")
        seen.append((value_of(image), image.origin, image.arch))
    assert seen == [(1, "compiled", "sm_80"), (2, "compiled", "sm_80"), (2, "local", "sm_80")]
    assert bytes(image).startswith(b"\x50\xed\x55\xba")


@pytest.mark.parametrize(
    ("fields", "error", "text"),
    [
        ({"source": "oops"}, archd.CompileError, "source.cu"),
        ({"file": "none.cu"}, archd.InvalidError, "none.cu"),
        ({"source": VALUE, "options": "-DPICK=1"}, TypeError, "options"),
        ({"source": VALUE, "options": [3]}, TypeError, "must be text, not 3"),
        ({"source": VALUE + "\0"}, archd.InvalidError, "NUL"),
        ({"source": VALUE, "options": ["-DPICK=1\0002"]}, ValueError, "NUL|null"),
        ({"source": VALUE, "toolkit": "12.1"}, archd.UnsupportedError, "12.1"),
        ({"source": VALUE, "option": []}, TypeError, "option"),
    ],
)
def test_each_mistake_has_its_exception(fields, error, text):
    with pytest.raises(error, match=text) as caught:
        archd.fetch(**fields, target="sm_90")
    assert type(pickle.loads(pickle.dumps(caught.value))) is caught.type


def test_a_batch_loads_in_order():
    requests = [archd.Request(source=VALUE, options=[f"-DPICK={n}"]) for n in range(100, 120)]
    assert [value_of(module.image) for module in archd.load_all(requests)] == [*range(100, 120)]


def test_a_sweep_gives_each_variant_its_resources_or_its_error():
    source = """extern "C" __global__ void k(float* out) {
      __shared__ float tile[TILE];
      tile[threadIdx.x] = *out; __syncthreads(); *out = tile[TILE - 1];
    }"""
    request = archd.Request(source=source, target="sm_80")
    results = {one.macros["TILE"]: one for one in archd.sweep(request, [
        {"TILE": 256}, {"TILE": 1 << 16}, {"TILE": "unknown"}, {"TILE": 1024}
    ])}  # fmt: skip
    assert [results[tile].image.kernel("k").shared_bytes for tile in (256, 1024)] == [1024, 4096]
    assert "too much shared data" in str(results[1 << 16].error)
    assert "unknown" in str(results["unknown"].error)
    assert [one.number for one in sorted(results.values(), key=lambda one: one.number)] == [
        *range(4)
    ]


def test_a_sweep_does_not_hold_a_result_back():
    request = archd.Request(source=SLOW + "// streamed", target="sm_90")
    list(archd.sweep(request, [{"PICK": 2}]))
    assert [one.number for one in archd.sweep(request, [{"PICK": 1}, {"PICK": 2}])] == [1, 0]


def test_a_sweep_with_no_daemon_raises():
    client = archd.Client(server="unix:nowhere", patience=0)
    with pytest.raises(archd.UnavailableError, match="nowhere"):
        list(client.sweep(archd.Request(source=VALUE, target="sm_90"), [{"PICK": 1}]))


def await_call(listener):
    """Returns once a fetch is waiting for a daemon on this socket."""
    with listener:
        listener.accept()[0].close()


def test_other_threads_run_during_a_fetch():
    listener = socket.create_server("late", family=socket.AF_UNIX)
    client = archd.Client(server="unix:late", patience="2m")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        fetch = pool.submit(fetch_value, 3, client)
        await_call(listener)
        os.remove("late")  # The fetch can end only if this thread runs.
        os.symlink(os.environ["ARCHD_SERVER"].removeprefix("unix:"), "late")
    assert fetch.result() == 3


def test_control_c_ends_a_wait():
    listener = socket.create_server("silent", family=socket.AF_UNIX)

    def interrupt():
        await_call(listener)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        fetch_value(4, archd.Client(server="unix:silent", patience="10m"))


def test_threads_share_a_client_and_each_variant_compiles_once():
    client, before = archd.Client(), stats()["compiles"]
    numbers = [200 + n % 5 for n in range(60)]
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda n: fetch_value(n, client), numbers)) == numbers
    assert stats()["compiles"] - before == 5


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_client_works_in_a_pool_of_processes(method):
    client = archd.Client(toolkit="13")
    assert fetch_value(300, client) == 300
    with multiprocessing.get_context(method).Pool(3) as pool:
        assert pool.starmap(fetch_value, [(300 + n, client) for n in range(6)]) == [
            *range(300, 306)
        ]
