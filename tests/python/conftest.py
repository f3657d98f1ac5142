import os
import tempfile
from pathlib import Path

import pytest
from world import BUILD, CUDA, DEPS, daemon, run


@pytest.fixture(scope="session", autouse=True)
def shared_daemon():
    with tempfile.TemporaryDirectory(prefix="archd-test-") as name:
        for variable in [name for name in os.environ if name.startswith("ARCHD_")]:
            del os.environ[variable]
        os.environ.update(
            PATH=f"{BUILD}/bin:{CUDA}/bin:{os.environ['PATH']}",
            CUDA_HOME=str(CUDA),
            XDG_RUNTIME_DIR=name,
            XDG_CACHE_HOME=name,
            XDG_DATA_HOME=name,
            ARCHD_SERVER=f"unix:{name}/socket",
        )
        toolkits = [CUDA, *DEPS.glob("cuda-12.9")]
        flags = [f"--toolkit={folder}" for folder in toolkits]
        with daemon(["archd", f"--listen=unix:{name}/socket", "--job-nice=0", *flags], Path(name)):
            yield
        run("archctl", "stop")


@pytest.fixture(autouse=True)
def new_node(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ARCHD_CACHE_DIR", str(tmp_path / "node"))
