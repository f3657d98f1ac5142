"""Where things are, and how the tests run programs."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TEST_BUILD"])
CUDA = Path(os.environ["TEST_CUDA"])
DEPS = Path(os.environ.get("TEST_DEPS", ROOT / ".deps"))
KERNELS = ROOT / "tests/bench/kernels"


def run(*command, **settings):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(code, **variables):
    return run(sys.executable, "-c", code, env={**os.environ, **variables})


def stats():
    return json.loads(run("archctl", "stats", "--json"))


@contextlib.contextmanager
def daemon(command, folder):
    """Yields once it has started."""
    with open(folder / "daemon.log", "w+") as log:
        process = subprocess.Popen(command, stderr=log)
        try:
            while '"started"' not in (text := Path(log.name).read_text()):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    assert process.wait(0.02) is None, Path(log.name).read_text()
            yield text
        finally:
            process.terminate()
            process.wait()
