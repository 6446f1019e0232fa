import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The public data sets, laid out as docs/training.md describes."""
    folder = Path(os.environ.get("PHOTON_EDGE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set PHOTON_EDGE_DATA to the data sets")
    return folder


@pytest.fixture(scope="session")
def require():
    """Skips a test for want of a tool, except in CI, which must have them all."""

    def require(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")

    return require


@pytest.fixture(scope="session")
def cli():
    """Runs the real command. `status` is the exit status expected."""

    def cli(*arguments, status=0, timeout=300, **options):
        command = [sys.executable, "-m", "edge", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return cli
