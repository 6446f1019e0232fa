import re
import shutil
import signal
import socket
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(require):
    require(chromium := shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium, args=QUIET)) as it,
    ):
        yield it


def test_the_page_follows_the_real_command_and_greys_out_when_it_stops(browser, spawn, film, until, tmp_path):
    np.save(tmp_path / "cube.npy", film([2] * 1500, planes=8))
    options = "--planes", 8, "--rate", 160, "--outputs", "flux,snr", "--realtime", "--deadline", 900
    process = spawn("-m", "edge", "run", "cube.npy", *options, "--to", "http://:0")
    address = until(lambda: re.search(r"http://\S+", process.log()))[0]
    assert address.startswith("http://127.0.0.1:")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)

    expect(page.locator("#health")).to_have_text("ok")
    expect(page.locator("body")).not_to_have_class("stale")
    expect(page.locator("figcaption")).to_contain_text(["raw photons", "photons/pixel/plane", "snr", "latency"])
    expect(page.locator("#deadline")).to_have_text("deadline 900 ms")
    expect(page.locator("#figures")).to_contain_text("skipped")
    expect(page.locator("#latencies")).to_have_attribute("points", re.compile(r"(\S+ ){5}"))
    expect(page.locator("img").first).to_have_js_property("naturalWidth", 384)

    process.send_signal(signal.SIGSTOP)
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    expect(page.locator("#health")).to_contain_text("stale")
    process.send_signal(signal.SIGCONT)
    expect(page.locator("#health")).to_have_text("ok")
    assert all(url.startswith((address, "data:")) for url in requests)


def test_the_page_has_a_legend_keeps_text_as_text_and_greys_out_with_no_results(browser, started, result, until):
    with closing(started("http://127.0.0.1:0")) as sink:
        page, invalid = browser.new_page(), replace(result, reason="too dark")
        sink.stats.failed["<img src=x>.mcap"] = "full"
        page.goto("http://{}:{}".format(*sink.server.server_address))

        def shown():
            sink.stats.count(invalid)
            sink.write(invalid)
            return page.inner_text("#health") == "too dark, <img src=x>.mcap stopped"

        until(shown)
        expect(page.locator(".legend")).to_contain_text("pedestrian")
        expect(page.locator("figure:has(img[alt=depth]) .unit")).to_have_text("relative")
        expect(page.locator("body")).to_have_class("stale")


def test_a_silent_viewer_blocks_no_other_and_other_sites_are_refused(started):
    with closing(started("http://127.0.0.1:0")) as sink, socket.create_connection(sink.server.server_address):
        for path, host, status in [
            ("/state", "localhost:1", 200),
            ("/state", "other.test", 403),
            ("/x", "localhost", 404),
        ]:
            with closing(HTTPConnection(*sink.server.server_address, timeout=4)) as viewer:
                viewer.request("GET", path, headers={"Host": host})
                assert viewer.getresponse().status == status


def test_a_port_in_use_is_named(cli, film, tmp_path):
    np.save(tmp_path / "cube.npy", film([2], planes=256))
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = "http://{}:{}".format(*other.getsockname())
        done = cli("run", tmp_path / "cube.npy", "--outputs", "counts", "--to", address, status=1)
    assert f"{address}: Address already in use" in done.stderr
