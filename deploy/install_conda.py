#!/usr/bin/env python3
"""Installs packages from conda-forge into a folder. It needs only pip: no conda, and no root."""

import argparse
import asyncio
import importlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


async def install(folder: Path, specs: list[str], only: list[str], scratch: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
    subprocess.run([*pip, "--only-binary=:all:", "--target", scratch, "py-rattler"], check=True)
    sys.path.insert(0, str(scratch))
    rattler = importlib.import_module("rattler")
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    wanted = [record for record in records if not only or record.name.normalized in only]
    await rattler.install(wanted, folder, cache_dir=scratch / "packages", show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="must be missing or empty")
    parser.add_argument("specs", nargs="+", metavar="package", help="such as ccache=4.14")
    parser.add_argument("--only", action="append", default=[], help="leave out all other packages")
    options = parser.parse_args()
    folder = options.folder.resolve()
    if folder.exists() and any(folder.iterdir()):
        parser.error(f"{folder} is not empty")
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".conda-", dir=folder.parent) as scratch:
            asyncio.run(install(folder, options.specs, options.only, Path(scratch)))
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        sys.exit(f"cannot install {' '.join(options.specs)} from conda-forge: {error}")


if __name__ == "__main__":
    main()
