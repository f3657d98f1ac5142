"""Runs every example of the README and the manual: each page's in order, in one folder."""

import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from world import BUILD, DEPS, KERNELS, ROOT, daemon, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# These build, download or install. tests/packaging/run runs them.
PACKAGING = ("deploy/", "tests/run", "pip install", "sudo ", "tar ")

# The installed package is used with the oldest CMake that it is for.
OLD_CMAKE = DEPS / "cmake-oldest/cmake/data/bin/cmake"
PROJECT = "cmake_minimum_required(VERSION 3.21)\nproject(app CXX)\nadd_executable(app main.cc)\n"
PROFILER = """namespace cutlass { struct Gemm; template <class T> __global__ void Kernel() {} }
int main() { cutlass::Kernel<cutlass::Gemm><<<1, 1>>>(); }"""


def examples(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def needs_gpu(code):
    return re.search(r"^(import|from) (cupy|torch|archd\.cupy)", code, re.MULTILINE)


def here(text):
    """Keeps an example on loopback and in the test's folder."""
    for theirs, ours in {
        "0.0.0.0:7433": "127.0.0.1:0",
        "--http 7434": "--http 0",
        "--s3 s3://kernels": f"--s3 {os.getenv('BUCKET')}",
        "redis://queue": "redis://127.0.0.1:1",
        "/var/lib/archd": f"{Path.cwd()}/store",
        "/usr/local/cuda": os.environ["TEST_CUDA"],
        "/opt/cuda-12.9": os.environ["TEST_DEPS"] + "/cuda-12.9",
    }.items():
        text = text.replace(theirs, ours)
    return text


class Page(contextlib.ExitStack):
    """Has a method for each language."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.monkeypatch = monkeypatch
        self.daemons = self.enter_context(contextlib.ExitStack())
        shutil.copy(KERNELS / "saxpy.cu", ".")
        shutil.copy(KERNELS / "unrolled_conv.cu", "conv.cu")
        shutil.copy(ROOT / "client/examples/kernels/scale.cu", ".")
        Path("include").mkdir()
        Path("CMakeLists.txt").write_text("project(app CUDA)\nadd_library(app saxpy.cu)\n")
        Path("main.cc").write_text("int main() {}\n")
        Path("tests.py").write_text("import archd\narchd.load('saxpy.cu')\n")

    def sh(self, code):
        if "--s3" in code:
            self.start_bucket()
        for line in here(code).replace("\\\n", " ").splitlines():
            if line.startswith("archd "):
                self.start_daemon(shlex.split(line, comments=True))
            elif not line.startswith(PACKAGING):
                run("bash", "-ec", line)

    def start_bucket(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        for names in (
            "AWS_ACCESS_KEY_ID MINIO_ROOT_USER",
            "AWS_SECRET_ACCESS_KEY MINIO_ROOT_PASSWORD",
        ):
            for name in names.split():
                self.monkeypatch.setenv(name, "examples")
        self.monkeypatch.setenv("BUCKET", f"http://{address}/kernels")
        Path("data/kernels").mkdir(parents=True)
        command = [DEPS / "minio/bin/minio", "server", "--quiet", "--address", address, "data"]
        quiet = {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "HOME": str(Path.cwd())}
        self.callback(self.enter_context(subprocess.Popen(command, env=os.environ | quiet)).kill)
        run("curl", "-sf", "--retry", "30", "--retry-all-errors", "--retry-delay", "1",
            f"http://{address}/minio/health/cluster")  # fmt: skip

    def start_daemon(self, command):
        self.daemons.close()
        self.monkeypatch.delenv("ARCHD_SERVER", raising=False)
        self.daemons.enter_context(daemon(command, Path.cwd()))

    def toml(self, code):
        Path("archd.toml").write_text(here(code))
        self.start_daemon(["archd", "--config", "archd.toml"])

    def console(self, code):
        Path("profiler.cu").write_text(PROFILER)
        run("nvcc", "profiler.cu", "-o", "profiler", "-gencode=arch=compute_80,code=sm_80")
        command, expected = code.removeprefix("$ ").split("\n", 1)
        done = subprocess.run(shlex.split(command), capture_output=True, text=True)
        assert done.stdout + done.stderr == expected

    def python(self, code):
        run(sys.executable, "-c", code)

    def cmake(self, code):
        if "FetchContent" not in code:  # tests/packaging/run has a repository to fetch.
            self.build(code)

    def cpp(self, code):
        call = "int main() { Saxpy(1000, 2, nullptr, nullptr, nullptr); }\n"
        Path("main.cc").write_text(code + ("" if "int main" in code else call))
        if not Path("prefix").exists():
            self.build("find_package(archd REQUIRED)\ntarget_link_libraries(app archd::archd)")
        run("cmake", "--build", "app")
        run("app/app")

    def build(self, code):
        run("cmake", "--install", BUILD, "--prefix", "prefix", "--component", "client")
        Path("CMakeLists.txt").write_text(PROJECT + code)
        flags = "-DCMAKE_CXX_FLAGS=-std=c++17 -Wall -Wextra -Wconversion -Werror"
        run(OLD_CMAKE, "-Bapp", "-GNinja", f"-DCMAKE_PREFIX_PATH={Path.cwd()}/prefix", flags,
            "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON")  # fmt: skip
        run("cmake", "--build", "app")


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.stem)
def test_the_examples_run(page, monkeypatch):
    with Page(monkeypatch) as runner:
        for language, code in examples(page):
            if not needs_gpu(code):
                getattr(runner, language)(code)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "code", [code for page in PAGES for _, code in examples(page) if needs_gpu(code)], ids=len
)
def test_the_examples_with_arrays_run(code, monkeypatch):
    Page(monkeypatch).python(code)


def test_an_embedded_header_is_followed_and_the_program_needs_no_sources(monkeypatch):
    page = Page(monkeypatch)
    Path("include/deep er.h").write_text("#define N 1\n")
    Path("k.cu").write_text("""#define NAME "deep er.h"\n#include NAME
        template <int> __global__ void value() {}\ntemplate __global__ void value<N>();""")
    Path("main.cc").write_text("""#include <archd/archd.hpp>\n#include <iostream>
        #include "app_kernels.h"
        int main() {
          const auto module = archd::Client().Load({.file = "k.cu", .embedded = app_kernels});
          std::cout << module.Kernel("value").Info().signature;
        }""")
    page.build("""find_package(archd REQUIRED)
        archd_add_kernels(app SOURCES k.cu ARCHS 9.0 INCLUDE_DIRECTORIES include)""")
    Path("include/deep er.h").write_text("#define N 2\n")
    run("cmake", "--build", "app")
    assert "no work" in run("cmake", "--build", "app")
    shutil.rmtree("include")
    os.remove("k.cu")
    monkeypatch.setenv("ARCHD_CACHE_DIR", str(Path.cwd() / "shipped"))
    assert "value<2>" in run("app/app", env=os.environ | {"ARCHD_OFFLINE": "1"})
    assert "value<2>" in run("app/app", env=os.environ | {"FAKE_GPUS": "8.6"})


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
