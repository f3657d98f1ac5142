"""What reaches the driver when Python values are given as arguments."""

import ctypes
import struct

import numpy
import pytest

import archd

SOURCE = """
struct Pair { int a; float b; };
__global__ void typed(int n, unsigned char u, float f, double d, const float* x, Pair p) {}
extern "C" __global__ void plain(int n, float f, float* x) {}
__device__ int counter[4];
"""
GOOD = (-5, 200, 1.5, 2.5, None, struct.pack("if", 7, 0.5))


class Config(ctypes.Structure):
    _fields_ = [("sizes", ctypes.c_uint * 7), ("stream", ctypes.c_size_t)]


class OnDevice:
    __cuda_array_interface__ = {"data": (0xABC000, False)}


@pytest.fixture
def launch():
    """Gives the launch's seven sizes, its stream and each argument's bytes."""
    module = archd.load(source=SOURCE)
    hook = ctypes.c_void_p.in_dll(ctypes.CDLL("libcuda.so.1"), "fake_launch_hook")

    def call(name, args, grid=1, block=1, **more):
        kernel, seen = module.kernel(name), []

        @ctypes.CFUNCTYPE(None, ctypes.POINTER(Config), ctypes.POINTER(ctypes.c_void_p))
        def note(config, places):
            seen.extend([list(config[0].sizes), config[0].stream])
            sizes = kernel.info.parameter_sizes
            seen.append(b"".join(ctypes.string_at(places[i], n) for i, n in enumerate(sizes)))

        hook.value = ctypes.cast(note, ctypes.c_void_p).value
        try:
            kernel(grid, block, args, **more)
        finally:
            hook.value = None
        return seen

    return call


def test_python_and_numpy_values_become_the_parameters_types(launch):
    expected = struct.pack("=iBfdQif", -5, 200, 1.5, 2.5, 0, 7, 0.5)
    pair = numpy.array((7, 0.5), dtype="i4,f4")
    scalars = (numpy.int64(-5), numpy.uint8(200), numpy.float64(1.5), numpy.float32(2.5), 0, pair)
    assert launch("typed", GOOD)[2] == expected
    assert launch("typed", list(scalars))[2] == expected
    assert launch("plain", (3, 2, OnDevice()))[2] == struct.pack("=ifQ", 3, 2, 0xABC000)


def test_the_launch_has_its_shape_and_stream(launch):
    sizes, stream, _ = launch("typed", GOOD, (4, 3), (8, 2, 2), shared_bytes=64, stream=0x40)
    assert (sizes, stream) == ([4, 3, 1, 8, 2, 2, 64], 0x40)


@pytest.mark.parametrize(
    ("index", "value", "error", "text"),
    [
        (0, 1.5, TypeError, "argument 1 .* is int, and got float"),
        (0, numpy.float32(1), TypeError, "argument 1 .* got float32"),
        (0, 1 << 31, OverflowError, "2147483648 does not fit"),
        (1, -1, OverflowError, "unsigned char, and -1 does not fit"),
        (2, "1", TypeError, "is float, and got str"),
        (4, numpy.zeros(4, "f"), TypeError, "an array that is not on a GPU"),
        (5, b"1234", TypeError, "got 4 bytes where it has 8"),
        (5, 3, TypeError, "is Pair, and got int"),
    ],
)
def test_a_wrong_argument_is_named(launch, index, value, error, text):
    with pytest.raises(error, match=text):
        launch("typed", (*GOOD[:index], value, *GOOD[index + 1 :]))


def test_other_mistakes_are_named(launch):
    with pytest.raises(TypeError, match="takes 6 arguments, and got 5"):
        launch("typed", GOOD[:5])
    with pytest.raises(TypeError, match="argument 1 of plain is an integer"):
        launch("plain", (1.0, 1.0, None))
    with pytest.raises(TypeError, match="grid must be"):
        launch("typed", GOOD, grid=2.5)
    with pytest.raises(archd.Error, match="1024"):
        launch("typed", GOOD, block=2048)
    with pytest.raises(archd.NotFoundError, match="plain"):
        launch("plane", ())
