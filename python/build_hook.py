"""Compiles the library into the wheel. The variable BUILD may name a folder of make's to reuse."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


class LibraryHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        name = "libweir.dylib" if sys.platform == "darwin" else "libweir.so"
        build = os.environ.get("BUILD", "build/wheel")
        settings = [f"BUILD={build}", f"CFLAGS={os.environ.get('CFLAGS', '-O2')}"]
        command = ["make", "-s", f"-j{os.cpu_count() or 1}", *settings, f"{build}/{name}"]
        subprocess.run(command, cwd=self.root, check=True)
        library = Path(self.root, build, name).resolve()
        build_data["force_include"][str(library)] = f"weir_engine/{name}"
        build_data["pure_python"] = False
        # ctypes suits every Python. Only auditwheel may say that a wheel suits other Linuxes.
        platform = next(tag for tag in platform_tags() if not tag.startswith(("many", "musl")))
        build_data["tag"] = f"py3-none-{platform}"
