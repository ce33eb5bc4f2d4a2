"""Builds libkiln into the wheel. It needs Go and a C compiler."""

import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LibraryHook(BuildHookInterface):  # type: ignore[misc]
    """Adds the library and its headers, laid out as scripts/install-lib leaves them."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Build the library."""
        if version == "editable":
            raise RuntimeError("kiln has no editable install, since its library is built by Go")
        self.prefix = tempfile.TemporaryDirectory()
        script = Path(self.root, "scripts", "install-lib")
        subprocess.run(["bash", str(script), self.prefix.name], check=True)
        for part in ("include", "lib"):
            build_data["force_include"][str(Path(self.prefix.name, part))] = f"kiln/{part}"
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        """Remove the build."""
        self.prefix.cleanup()
