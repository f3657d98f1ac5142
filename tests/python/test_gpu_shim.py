"""Programs that were built for another GPU, under `archctl run` on a real one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from world import BUILD, CUDA, DEPS, ROOT, daemon, run, stats

pytestmark = pytest.mark.gpu

PTX, NO_PTX = "-arch=sm_80", "-gencode=arch=compute_80,code=sm_80"
RIGHT = "499500 1498500\n"
PROGRAMS = [
    *[(name, "13.0", code) for name in ("thrust", "cub", "cutlass") for code in (PTX, NO_PTX)],
    ("thrust", "12.9", PTX),
    ("thrust", "13.5", NO_PTX),
    ("cub", "12.9", PTX + " -cudart=shared"),
    ("cub", "13.0", PTX + " -cudart=shared"),
    ("cub", "13.0", PTX + " -G"),
    ("separable", "13.0", PTX + " -rdc=true"),
    ("separable", "12.9", PTX + " -rdc=true"),
]
TOO_NEW = ("cub", "13.5", "-arch=compute_80")


def program(name, version, options):
    """Built once, so that another host can build them."""
    path = BUILD / "programs" / f"{name}-{version}{options.replace(' ', '')}"
    toolkit = CUDA if version == "13.0" else DEPS / f"cuda-{version}"
    folder = ROOT / "tests/gpu"
    sources = list((folder / name).glob("*.cu")) or [folder / f"programs/{name}.cu"]
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        flags = [f"-I{DEPS}/cutlass/include", f"-L{toolkit}/lib", "-std=c++17", *options.split()]
        flags += ["-ccbin", "/usr/bin/g++"]  # The older toolkits refuse GCC 16.
        run(toolkit / "bin/nvcc", *sources, *flags, "-o", path)
    return path


def through_shim(*command, **variables):
    """Also checks that the driver has compiled nothing."""
    variables["CUDA_CACHE_PATH"] = str(Path.cwd() / "jit")
    folders = [DEPS / "cuda-12.9/targets/x86_64-linux/lib", CUDA / "lib64"]
    variables["LD_LIBRARY_PATH"] = ":".join(map(str, [os.getenv("LD_LIBRARY_PATH", "/"), *folders]))
    done = subprocess.run(
        ["archctl", "run", "--", *command],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert not list(Path("jit").glob("*/*/*")), done
    return done


@pytest.mark.parametrize("recipe", PROGRAMS, ids=" ".join)
def test_a_program_gets_native_code_or_the_reason(recipe):
    done = through_shim(program(*recipe), ARCHD_LOG="error")
    if recipe[2] != NO_PTX:
        assert (done.stdout, done.stderr) == (RIGHT, "")
        return
    assert done.returncode != 0
    assert done.stderr.startswith("archd: NVIDIA H") and done.stderr.count("archd: ") == 1
    assert "it holds sm_80 only" in done.stderr and "Fix: rebuild" in done.stderr


def test_ptx_that_is_too_new_for_the_driver_runs(monkeypatch):
    assert "install-toolkit 13.5" in through_shim(program(*TOO_NEW)).stderr
    monkeypatch.setenv("ARCHD_SERVER", f"unix:{Path.cwd()}/socket")
    flags = [f"--listen={os.environ['ARCHD_SERVER']}", f"--toolkit={DEPS}/cuda-13.5"]
    with daemon(["archd", "--store=store", *flags], Path.cwd()):
        assert through_shim(program(*TOO_NEW)).stdout == RIGHT


def test_pytorch_gives_the_same_result():
    script = """import torch
torch.manual_seed(1)
net = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.Flatten(), torch.nn.Linear(288, 4))
print(net.cuda()(torch.rand(2, 3, 8, 8, device='cuda')).softmax(1).sort()[0].tolist())"""
    done = through_shim(sys.executable, "-c", script)
    assert (done.stdout, done.stderr) == (run(sys.executable, "-c", script), "")


def test_a_pytorch_extension_for_an_older_gpu():
    shutil.copytree(ROOT / "tests/gpu/extension", ".", dirs_exist_ok=True)
    before = stats()["compiles"]
    done = through_shim(sys.executable, "app.py", TORCH_CUDA_ARCH_LIST="8.0+PTX")
    assert done.stdout == "[0.0, 2.0, 4.0]\n", done
    assert stats()["compiles"] > before


def test_nvrtcs_ptx_through_the_driver_api():
    script = """import cupy
from cuda.core import Program, ProgramOptions
source = 'extern "C" __global__ void k(int* x) { *x = 41 + threadIdx.x; }'
module = cupy.cuda.Module()
module.load(Program(source, 'c++', ProgramOptions(arch='compute_80')).compile('ptx').code)
x = cupy.empty(1, 'i')
module.get_function('k')((1,), (1,), (x,))
print(x.get())"""
    before = stats()["compiles"]
    assert through_shim(sys.executable, "-c", script, CUDA_CACHE_DISABLE="1").stdout == "[41]\n"
    assert stats()["compiles"] == before + 1
