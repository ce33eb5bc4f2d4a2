import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    path = Path(os.environ.get("KILN_SHARED", Path(__file__).parents[3] / "shared"))
    if not path.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {path}; set KILN_SHARED")
    return path
