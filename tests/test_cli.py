import os
from importlib import metadata


def test_the_version_is_the_packages(cli):
    assert cli("--version").stdout == f"photon-edge {metadata.version('photon-edge')}\n"


def test_help_loads_no_heavy_library(cli):
    done = cli("-h", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "calibrate" in done.stdout
    assert not {"numpy", "cv2", "onnx", "torch"} & {
        line.rpartition("|")[2].strip() for line in done.stderr.splitlines()
    }
