"""The unit is read by systemd's own checker. Its command is then run and killed as systemd would."""

import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import edge

UNIT = (Path(__file__).parents[2] / "deploy" / "photon-edge.service").read_text()
INSTALLED = UNIT.replace("/opt/photon-edge/venv/bin", str(Path(sys.executable).parent))


def test_systemd_accepts_the_unit(require, tmp_path):
    require(shutil.which("systemd-analyze"), "systemd")
    (tmp_path / "photon-edge.service").write_text(INSTALLED)
    done = subprocess.run(["systemd-analyze", "verify", "./photon-edge.service"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"photon-edge" not in done.stdout + done.stderr
    assert all(line in UNIT.splitlines() for line in ("Type=notify", "Restart=always", "WatchdogSec=10"))


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    """Where the service's notifications arrive."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(tmp_path / "notify"))
        listener.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        yield listener


def test_its_command_survives_being_killed_and_restarted_twice(spawn, systemd, until, tmp_path):
    Image.linear_gradient("L").save(tmp_path / "scene.png")
    camera = f"serial://{tmp_path}/camera"
    spawn("-m", "edge", "simulate", "scene.png", "--photons", 20, "--size", "32x32", "--rate", 5000, "--to", camera)
    until((tmp_path / "camera").exists)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        page = "http://{}:{}".format(*spare.getsockname())
    line = re.search(r"^ExecStart=(.*)", INSTALLED, re.MULTILINE)[1]
    program, *arguments = line.replace("${SOURCE}", camera).replace("$OPTIONS", f"--outputs flux --to {page}").split()

    for _ in range(3):
        service = spawn(*arguments, python=program)
        assert "READY=1" in systemd.recv(999).decode().split() and "live page" in service.log()
        results = 0
        while results < 30:
            message = systemd.recv(999).decode()
            assert "WATCHDOG=1" in message.split()
            results = int(re.search(r"STATUS=(\d+)", message)[1])
        with socket.create_connection(("127.0.0.1", int(page.rpartition(":")[2]))):  # a viewer must not hold the port
            service.kill()
            service.wait()
        systemd.setblocking(False)
        with pytest.raises(BlockingIOError):
            while True:
                systemd.recv(999)
        systemd.settimeout(60)

    recordings = list(tmp_path.glob("drive-*.mcap"))
    assert len(recordings) == 3 and all(len(list(edge.open(path))) > 5 for path in recordings)


def test_a_service_that_cannot_start_is_never_ready(cli, systemd, tmp_path):
    Image.linear_gradient("L").save(tmp_path / "scene.png")
    cli("run", tmp_path / "scene.png", "--photons", 1, "--outputs", "flux", "--deadline", 0.001, status=1)
    systemd.setblocking(False)
    with pytest.raises(BlockingIOError):
        systemd.recv(999)
