import os
from importlib.util import find_spec
from pathlib import Path

import pytest

collect_ignore = [] if find_spec("spconv") else ["pytorch"]  # scripts/test-installs pytorch has it


@pytest.fixture(scope="session")
def checkout():
    return Path(os.environ.get("KILN_CHECKOUT", Path(__file__).parents[2]))


@pytest.fixture(scope="session")
def shared(checkout):
    path = Path(os.environ.get("KILN_SHARED", checkout.parent / "shared"))
    if not path.is_dir():
        reason = f"there is no real data in {path.resolve()}; set KILN_SHARED"
        if os.environ.get("CI"):
            pytest.fail(reason)
        with Path(os.environ.get("KILN_SKIPPED", os.devnull)).open("a") as skipped:
            print(reason, "python", "the tests on real data", sep="\t", file=skipped)
        pytest.skip(reason)
    return path
