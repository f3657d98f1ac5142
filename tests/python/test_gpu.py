"""Real launches with CuPy and PyTorch, and real builds from archd-nvcc's hits."""

import gc
import json
import os
import pickle
import shutil
import sys

import numpy
import pytest
from world import KERNELS, ROOT, run

import archd

pytestmark = pytest.mark.gpu

LATE_FILL = """__global__ void fill(float* x, float value) {
  for (long start = clock64(); clock64() - start < 200000000;) {}
  x[threadIdx.x] = value;
}"""


@pytest.fixture(params=["cupy", "torch"])
def arrays(request):
    """A function that makes an array, and one that makes a stream current."""
    if request.param == "cupy":
        import cupy

        return cupy.asarray, lambda: cupy.cuda.Stream(non_blocking=True)
    import torch

    return lambda host: torch.tensor(host).cuda(), lambda: torch.cuda.stream(torch.cuda.Stream())


def test_saxpy(arrays):
    x, y = (arrays[0](numpy.arange(1000, dtype="f")) for _ in "xy")
    archd.load(KERNELS / "saxpy.cu").kernel("saxpy")(4, 256, (1000, numpy.float32(2), x, y))
    assert y.tolist() == [3 * i for i in range(1000)]


def test_a_launch_goes_to_the_current_stream(arrays):
    fill = archd.load(source=LATE_FILL).kernel("fill")
    with arrays[1]():
        x = arrays[0](numpy.zeros(32, "f"))
        (x + 1).tolist()
        fill(1, 32, (x, 7))
        assert (x + 1).tolist() == [8] * 32


def test_a_wrong_array_is_refused(arrays):
    fill = archd.load(source=LATE_FILL).kernel("fill")
    fill(1, 1, (arrays[0](numpy.zeros(4, "f")), 1))
    with pytest.raises(TypeError, match=r"float\*, and got an array of float64"):
        fill(1, 1, (arrays[0](numpy.zeros(4)), 1))
    with pytest.raises(ValueError, match="not contiguous"):
        fill(1, 1, (arrays[0](numpy.zeros(4, "f"))[::2], 1))
    with pytest.raises(TypeError, match="is float, and got an array"):
        fill(1, 1, (None, arrays[0](numpy.zeros(4, "f"))))


def test_a_tensor_on_the_host_is_refused():
    import torch

    with pytest.raises(TypeError, match="not on a GPU"):
        archd.load(source=LATE_FILL).kernel("fill")(1, 1, (torch.zeros(4), 1))


class Foreign:
    """A CuPy array, seen only through the array interface."""

    def __init__(self, array, **fields):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | fields


def test_a_wrong_array_interface_is_refused():
    import cupy

    fill = archd.load(source=LATE_FILL).kernel("fill")
    x = cupy.zeros(4, "f")
    fill(1, 1, (Foreign(x), 1))
    assert x.tolist() == [1, 0, 0, 0]
    with pytest.raises(TypeError, match="got an array of float64"):
        fill(1, 1, (Foreign(cupy.zeros(4)), 1))
    with pytest.raises(ValueError, match="not contiguous"):
        fill(1, 1, (Foreign(x[::2]), 1))
    with pytest.raises(ValueError, match="read-only"):
        fill(1, 1, (Foreign(x, data=(x.data.ptr, True)), 1))


@pytest.mark.parametrize("other_stream", [False, True])
def test_a_launch_is_ordered_with_the_stream_of_an_array_interface(other_stream):
    import cupy

    module = archd.load(
        source=LATE_FILL
        + """__global__ void twice(float* x) {
          const float value = x[threadIdx.x];
          for (long start = clock64(); clock64() - start < 200000000;) {}
          x[threadIdx.x] = 2 * value;
        }"""
    )
    fill, twice = module.kernel("fill"), module.kernel("twice")
    own, other = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    x = cupy.zeros(32, "f")
    for kernel, arguments in ((fill, (x, 0)), (twice, (x,))):  # A first launch may synchronise.
        kernel(1, 32, arguments)
    cupy.cuda.Device().synchronize()
    fill(1, 32, (x, 7), stream=own)
    twice(1, 32, (Foreign(x, stream=own.ptr),), stream=other if other_stream else None)
    with own:
        assert x.tolist() == [14] * 32


def share_state(library):
    import cupy

    code = """__constant__ int step;
    __device__ int total;
    extern "C" __global__ void add(int* x) { *x = total += step; }"""
    x = cupy.zeros(1, "i")

    def add(**more):
        library.RawKernel(code, "add", **more)((1,), (1,), (x,))
        gc.collect()
        return x.item()

    step = library.RawModule(code=code).get_global("step")
    five = numpy.array([5], "i")
    step.copy_from_host(five.ctypes.data, five.nbytes)
    cupy.cuda.Device().synchronize()
    del step
    totals = [add(), add(), add(options=("-DOTHER",)), add()]
    cupy.clear_memo()
    return [*totals, add()]


def test_the_stand_ins_share_modules_as_cupys_classes_do():
    import cupy

    import archd.cupy

    assert share_state(archd.cupy) == share_state(cupy) == [5, 10, 0, 15, 0]


def use_raw_classes(library):
    import cupy

    module = library.RawModule(
        code="""#include <cupy/complex.cuh>
        __device__ int counter = 5;
        template <class T> __global__ void scale(T* x, T factor) { x[threadIdx.x] *= factor; }
        extern "C" __global__ void turn(complex<float>* z, complex<float> w, long long n) {
          extern __shared__ float room[];
          z[threadIdx.x] = z[threadIdx.x] * w + float(n + counter);
        }""",
        options=("-std=c++17",),
        name_expressions=["scale<double>"],
    )
    x, z = cupy.arange(8.0), cupy.arange(8, dtype="complex64")
    cupy.ndarray(1, "i", module.get_global("counter"))[0] = 9
    module.get_function("scale<double>")((1,), (8,), (x, 2.5))
    turn = module.get_function("turn")
    turn.max_dynamic_shared_size_bytes = 100_000
    turn((1,), (8,), (z, numpy.complex64(1j), 3), shared_mem=100_000)
    kernel = library.RawKernel('extern "C" __global__ void k(double* x) { *x = -1; }', "k")
    pickle.loads(pickle.dumps(kernel))((1,), (1,), (x,))
    with pytest.raises(cupy.cuda.compiler.CompileException):
        library.RawKernel("oops", "k").compile()
    return x.tolist(), z.tolist(), kernel.attributes, kernel.name, kernel.backend


def test_the_stand_ins_do_as_cupys_classes():
    import cupy

    import archd.cupy

    assert use_raw_classes(archd.cupy) == use_raw_classes(cupy)


@pytest.mark.parametrize("project", ["separable", "extension"])
def test_a_second_checkout_is_built_from_hits_and_runs(project, tmp_path, monkeypatch):
    for checkout in (tmp_path / "first", tmp_path / "second"):
        shutil.copytree(ROOT / "tests/gpu" / project, checkout)
        monkeypatch.chdir(checkout)
        monkeypatch.setenv("ARCHD_CACHE_DIR", str(checkout / "node"))
        if project == "separable":
            run("cmake", "-Bbuild", "-GNinja", "-DCMAKE_CUDA_COMPILER_LAUNCHER=archd-nvcc")
            run("cmake", "--build", "build")
            assert run("build/app") == "499500 1498500\n"
        else:
            variables = {"PYTORCH_NVCC": "archd-nvcc nvcc", "ARCHD_BASE_DIR": str(checkout)}
            assert run(sys.executable, "app.py", env=os.environ | variables) == "[0.0, 2.0, 4.0]\n"
    counts = json.loads(run("archctl", "stats", "--json"))["launcher"]
    assert (counts["shared_hits"], counts["misses"]) == (3 if project == "separable" else 1, 0)
