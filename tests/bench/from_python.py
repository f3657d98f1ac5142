"""The Python package and the shim beside their peers. Each sample is a new process."""

import concurrent.futures
import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from world import BUILD, CUDA, KERNELS, daemon, python, run, stats

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "5"))
SERIAL = itertools.count(1)


def race(*runners, rounds=ROUNDS):
    samples = [[runner() for runner in runners] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def row(work, ours, peer, theirs):
    print(f"| {work} | {ours:.4g} | {peer} | {theirs:.4g} | {theirs / ours:.2f}x |", flush=True)


def timed(setup, work, **variables):
    clock = "import time; print((time.perf_counter() - start) * 1000)"
    start = "import time; start = time.perf_counter()"
    return float(python(f"{setup}\n{start}\n{work}\n{clock}", **variables).split()[-1])


def new_node():
    run("archctl", "stop")
    folder = f"{Path.cwd()}/node-{next(SERIAL)}"
    return {name: f"{folder}/{name}" for name in CACHES}


CACHES = ("ARCHD_CACHE_DIR", "CUPY_CACHE_DIR", "CORE_CACHE", "CUDA_CACHE_PATH")
LOADERS = {
    "archd": "modules = archd.load_all([archd.Request(source=text) for text in texts])\n"
    "for module in modules: module.kernel('saxpy').ptr",
    "archd.cupy": "kept = [archd.cupy.RawKernel(text, 'saxpy').kernel for text in texts]\n"
    "for kernel in kept: kernel.ptr",
    "cuda.core": "cache = FileStreamProgramCache(os.environ['CORE_CACHE'])\n"
    "kept = [Program(text, 'c++', ProgramOptions(arch='sm_90')).compile('cubin', cache=cache)"
    ".get_kernel('saxpy') for text in texts]\n"
    "for kernel in kept: driver.cuKernelGetFunction(kernel.handle)",
    "CuPy": "kept = [cupy.RawKernel(text, 'saxpy').kernel for text in texts]",
}
CONTEXT = f"""
import os, archd, archd.cupy, cupy, numpy
from cuda.bindings import driver
from cuda.core import Device, Program, ProgramOptions
from cuda.core.utils import FileStreamProgramCache
Device().set_current()
x = cupy.empty(256, 'f')
text = open('{KERNELS}/saxpy.cu').read()
texts = [text.replace('SALT 0', f'SALT {{n}}') for n in range(100)]
"""


def loading():
    warm = new_node()

    def loader(name, node):
        return lambda: timed(CONTEXT, LOADERS[name], **node())

    for name in LOADERS:
        loader(name, lambda: warm)()
    ours, stand_in, core, cupy = race(*(loader(name, lambda: warm) for name in LOADERS))
    row("100 kernels, warm cache", ours, "cuda.core", core)
    row("100 kernels, warm cache", ours, "CuPy", cupy)
    row("the same, one by one through archd.cupy", stand_in, "CuPy", cupy)
    names = ("archd", "cuda.core", "CuPy")
    ours, core, cupy = race(*(loader(name, new_node) for name in names), rounds=3)
    row("100 kernels, new node", ours, "cuda.core", core)
    row("100 kernels, new node", ours, "CuPy", cupy)

    def launcher(kernel):
        call = "kernel((1,), (256,), args)"
        setup = f"{CONTEXT}kernel = {kernel}\nargs = (numpy.int32(0), numpy.float32(2), x, x)\n"
        return lambda: timed(setup + call, f"for _ in range(100_000): {call}", **warm)

    kernels = ["archd.load(source=text).kernel('saxpy')"]
    kernels += [f"{module}.RawKernel(text, 'saxpy')" for module in ("archd.cupy", "cupy")]
    ours, stand_in, cupy = race(*map(launcher, kernels))
    row("100,000 launches", ours, "CuPy", cupy)
    row("the same through archd.cupy", stand_in, "CuPy", cupy)
    row("import", race(lambda: timed("", "import archd"))[0], "CuPy", timed("", "import cupy"))


def sweep():
    for name, kernel in (("saxpy", "saxpy"), ("half_norm", "half_norm")):
        setup = f"{CONTEXT}text = open('{KERNELS}/{name}.cu').read()\n"
        setup += f"text = '#define SWEEP_{next(SERIAL)}\\n' + text"
        ours = "assert all(variant.image.load() for variant in archd.sweep("
        ours += "archd.Request(source=text), [{'SALT': n} for n in range(200)]))"
        # CuPy's loop is serial, so a fifth of it is timed.
        theirs = "for n in range(40): cupy.RawModule(code=text, options=(f'-DSALT={n}',)).compile()"
        cupy = 5 * timed(setup, theirs, **new_node())
        row(f"200 variants of {kernel}", timed(setup, ours, **new_node()), "CuPy's loop", cupy)


def tvm():
    """All runs on one core. Only the compile callback is timed, on TVM's own sources."""
    setup = """
import os, tvm, tvm_ffi, schedules
tilings = [t for t in schedules.TILINGS if t.x * t.y <= 1024 and t.shared_bytes <= 49152][::4]
modules = [schedules.build(t, os.environ['DTYPE'], 'sm_90') for t in tilings]
texts = [m.mod.imports[0].inspect_source() + f'// {os.getpid()}' for m in modules]
if os.environ['TVM_CUDA_COMPILE_MODE'] == 'archd':
    import archd.tvm
    archd.tvm.install()
    archd.tvm._building.arch = 'sm_90'
compile = tvm_ffi.get_global_func('tvm_callback_cuda_compile')
"""
    work = "with tvm.target.Target({'kind': 'cuda', 'arch': 'sm_90'}): list(map(compile, texts))"
    for dtype in ("float32", "float16"):
        ours, nvrtc, nvcc = (
            timed(setup, work, DTYPE=dtype, TVM_CUDA_COMPILE_MODE=mode, **new_node())
            for mode in ("archd", "nvrtc", "nvcc")
        )
        row(f"schedules in {dtype}", ours, "TVM's NVRTC path", nvrtc)
        row(f"schedules in {dtype}", ours, "TVM's nvcc path", nvcc)


def shim():
    text = (KERNELS / "unrolled_conv.cu").read_text()
    Path("k.cu").write_text(text + "\nstatic int entry = (kernels[SALT] = (void*)conv3x3, 0);")
    Path("all.h").write_text("extern void* kernels[100];")
    Path("main.cu").write_text("""#include <chrono>\n#include <cstdio>\nvoid* kernels[100];
        int main() {
          cudaFree(0);
          const auto start = std::chrono::steady_clock::now();
          cudaFuncAttributes facts;
          for (void* kernel : kernels) if (cudaFuncGetAttributes(&facts, kernel)) return 1;
          printf("%f", (std::chrono::steady_clock::now() - start).count() / 1e6);
        }""")
    nvcc = ["nvcc", "-arch=compute_80", "-include", "all.h"]

    def unit(number):
        run(*nvcc, "-c", "k.cu", f"-DSALT={number}", f"-Dconv3x3=k{number}", f"-o=k{number}.o")
        return f"k{number}.o"

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        run(*nvcc, "main.cu", *pool.map(unit, range(100)), "-o", "app")
    start = time.perf_counter()
    run("archctl", "warm", "app", "--arch", "9.0")
    print(f"Warming took {time.perf_counter() - start:.1f} s.")
    through = ("archctl", "run", "--")

    def app(prefix, node):
        return lambda: float(run(*prefix, "./app", env=os.environ | node()))

    warm = new_node()
    jit = app((), lambda: warm)()
    row("100 PTX kernels, new node", race(app(through, new_node))[0], "the driver's JIT", jit)
    ours, theirs = race(app(through, lambda: warm), app((), lambda: warm), rounds=2 * ROUNDS + 1)
    row("later starts", ours, "the driver's cache", theirs)

    def whole(*command):
        def sample():
            start = time.perf_counter()
            run(*command)
            return (time.perf_counter() - start) * 1000

        return sample

    run("nvcc", "-arch=sm_90", KERNELS / "../../gpu/programs/thrust.cu", "-o", "native")
    torch = "import torch; x = torch.ones(64, 64, device='cuda'); print((x @ x).softmax(0).sum())"
    before = stats()["requests"]
    programs = {"Thrust": (["./native"], 12), "PyTorch": ([sys.executable, "-c", torch], 3)}
    for name, (command, repeats) in programs.items():
        ours, theirs = race(whole(*through, *command), whole(*command), rounds=repeats * ROUNDS)
        row(f"a native {name} program", ours, "without the shim", theirs)
    assert stats()["requests"] == before + 1


def main(section):
    with tempfile.TemporaryDirectory(prefix="archd-bench-") as name:
        os.chdir(name)
        os.environ["PATH"] = f"{BUILD}/bin:{CUDA}/bin:{os.environ['PATH']}"
        os.environ.update(XDG_RUNTIME_DIR=name, XDG_CACHE_HOME=name, CUDA_HOME=str(CUDA))
        os.environ["ARCHD_SERVER"] = f"unix:{name}/socket"
        flags = [f"--listen=unix:{name}/socket", f"--toolkit={CUDA}"]
        if section == "tvm":
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        with daemon(["archd", *flags], Path(name)):
            stats()
            print(f"\n### {section}, ms\n\n| Work | archd | Peer | Its time | Peer / archd |")
            print("|---|---|---|---|---|")
            {"python": loading, "sweep": sweep, "tvm": tvm, "shim": shim}[section]()
            run("archctl", "stop")


if __name__ == "__main__":
    main(sys.argv[1])
