"""What reaches the driver when Python values are given as arguments."""

import ctypes
import struct

import numpy
import pytest
from world import python

import archd

SOURCE = """
struct Pair { int a; float b; };
__global__ void typed(int n, unsigned char u, float f, double d, const float* x, Pair p) {}
extern "C" __global__ void plain(int n, float f, float* x) {}
__global__ void copy(float* __restrict__ to, const float* from, long n) {}
__device__ int counter[4];
"""
GOOD = (-5, 200, 1.5, 2.5, None, struct.pack("if", 7, 0.5))


class Config(ctypes.Structure):
    _fields_ = [("sizes", ctypes.c_uint * 7), ("stream", ctypes.c_size_t)]


class OnDevice:
    def __init__(self, **fields):
        usual = {"data": (0xABC000, False), "shape": (4,), "typestr": "<f4", "version": 3}
        self.__cuda_array_interface__ = usual | fields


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


@pytest.mark.parametrize(
    ("fields", "error", "text"),
    [
        ({"typestr": "<f8"}, TypeError, r"float\*, and got an array of float64"),
        ({"typestr": ">f4"}, TypeError, "got an array of >f4"),
        ({"strides": (8,)}, ValueError, "not contiguous"),
        ({"shape": (2, 3), "strides": (4, 8)}, ValueError, "not contiguous"),
        ({"data": (0xABC000, True)}, ValueError, "read-only"),
        ({"mask": OnDevice(typestr="|b1")}, ValueError, "masked"),
        ({"data": (2 << 40, False)}, ValueError, "on device 1 for a launch on device 0"),
    ],
)
def test_an_array_interface_is_checked(launch, fields, error, text):
    with pytest.raises(error, match=text):
        launch("copy", (OnDevice(**fields), None, 1))


def test_an_array_interface_is_no_number(launch):
    with pytest.raises(TypeError, match="is long, and got an array"):
        launch("copy", (None, None, OnDevice()))


def test_an_array_interface_that_suits_is_taken(launch):
    rows = OnDevice(shape=(2, 1, 3), strides=(12, 999, 4))
    read_only = OnDevice(data=(1 << 40, True))
    assert launch("copy", (rows, read_only, 1))[2] == struct.pack("QQq", 0xABC000, 1 << 40, 1)


@pytest.fixture
def waits():
    """Each stream that was made to wait, with the one that it waits for."""
    seen = []
    note = ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_size_t)(lambda *pair: seen.append(pair))
    driver = ctypes.CDLL("libcuda.so.1")
    hook = ctypes.c_void_p.in_dll(driver, "fake_wait_hook")
    hook.value = ctypes.cast(note, ctypes.c_void_p).value
    yield seen
    hook.value = None


def test_a_launch_goes_to_its_arrays_own_stream(launch, waits):
    assert launch("copy", (OnDevice(stream=0x50), OnDevice(stream=0x50), 1))[1] == 0x50
    assert waits == []


def test_other_streams_of_its_arrays_are_ordered_around_a_launch(launch, waits):
    launch("typed", GOOD)  # Like any array library, this leaves a context current.
    assert launch("copy", (OnDevice(stream=0x50), OnDevice(stream=0x60), 1))[1] == 0x50
    assert launch("copy", (OnDevice(stream=0x50), None, 1), stream=0x40)[1] == 0x40
    assert waits == [(0x50, 0x60), (0x60, 0x50), (0x40, 0x50), (0x50, 0x40)]


def test_arrays_must_be_on_the_device_of_the_stream():
    code = """
import archd, ctypes, types
kernel = archd.load(source="__global__ void k(float*) {}").kernel("k")
driver, context, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
for device in (1, 0):
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    driver.cuCtxSetCurrent(context)
    if device == 1:
        driver.cuStreamCreate(ctypes.byref(stream), 0)
for device in (1, 0):
    array = types.SimpleNamespace(__cuda_array_interface__={"data": (device + 1 << 40, False)})
    try:
        kernel(1, 1, (array,), stream=stream.value, shared_bytes=90 << 10)
    except ValueError as error:
        print(str(error).split(", and ")[-1])
"""
    expected = "got an array on device 0 for a launch on device 1\n"
    assert python(code, FAKE_GPUS="9.0,9.0") == expected
