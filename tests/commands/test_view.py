import contextlib
import os
import re
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

import dcam
from dcam.api.comparison import Comparison
from dcam.biases import BIASES


def test_the_panels_hold_what_the_two_models_say(trained, teacher, photos):
    model, photo = dcam.load(trained), dcam.read_image(photos / "red/00.png")
    comparison, mine, blurred = Comparison(model), dcam.load(teacher), BIASES["blur"]().apply(photo, 100)
    clean, before, after = comparison.panels(comparison.reference(photo, None), "blur", 100)
    target = mine.explain([photo]).cams.ravel()
    assert (clean.label, clean.pcc, before.levels) == ("red", None, {})
    for panel, answer in ((before, mine.explain([blurred], 2)), (after, model.explain([blurred], 2))):
        assert panel.pcc == pytest.approx(np.corrcoef(answer.cams.ravel(), target)[0, 1], abs=1e-4)
        assert panel.probability == pytest.approx(answer.probabilities.max(), abs=1e-4)
    assert after.levels == {"blur": pytest.approx(answer.bias_levels[0])}


@contextlib.contextmanager
def viewing(browser, *arguments):
    command = [sys.executable, "-m", "dcam", "view", *map(str, arguments)]
    # The viewer must not ask for its own page through a proxy. This one refuses every connection.
    (proxy := socket.socket()).bind(("127.0.0.1", 0))
    variables = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    variables["http_proxy"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
    with proxy, subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            tab = browser.new_page()
            requests = []
            tab.on("request", lambda request: requests.append(request.url))
            tab.route(lambda url: not url.startswith(address), lambda route: route.abort())
            tab.goto(address)
            expect.set_options(30_000)
            yield tab
            assert [url for url in requests if not url.startswith((address, "data:", "blob:"))] == []
            tab.close()
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 143
        finally:
            process.kill()


def choose(tab, label, option):
    tab.get_by_label(label, exact=True).click()
    tab.get_by_role("option", name=option, exact=True).click()


@pytest.mark.slow
def test_every_control_works_in_a_browser_without_a_connection(browser, trained, photos, tmp_path):
    (tmp_path / "<b>notes.jpg").write_text("no photo")
    with viewing(browser, f"--model={trained}", photos) as tab:
        panels = tab.locator("#panels")
        expect(panels).to_contain_text("Maps of blue. The fault is blur, σ = 60")
        expect(panels.locator("img")).to_have_count(3)
        expect(panels).to_contain_text("Predicted blur")
        tab.locator("[type=range]").press("Home")
        expect(panels).to_contain_text("σ = 0")
        expect(panels.locator("figure").nth(1)).to_contain_text("PCC 1.00")
        choose(tab, "Fault", "low light")
        expect(panels).to_contain_text("stops = 3. This model was debiased for “blur”")
        tab.locator("[type=file]").set_input_files(tmp_path / "<b>notes.jpg")
        expect(panels.get_by_role("alert")).to_contain_text("notes.jpg: not a photo")
        choose(tab, "Photo", "green/00.png")
        expect(panels).to_contain_text("Maps of green")
        tab.locator("[type=file]").set_input_files(photos / "red/03.png")
        expect(panels).to_contain_text("Maps of red")
        choose(tab, "Class", "blue")
        expect(panels).to_contain_text("Maps of blue")
        assert tab.evaluate("[...document.querySelectorAll('#panels img')].every(i => i.naturalWidth)")


def test_a_plain_model_gets_two_panels(teacher, photos):
    comparison = Comparison(dcam.load(teacher, classes=["a", "b", "c"]))
    panels = comparison.panels(comparison.reference(dcam.read_image(photos / "red/00.png"), 0), "fog", 0)
    assert [panel.label for panel in panels] == ["c", "c"]
