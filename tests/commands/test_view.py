import contextlib
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

import dcam
from dcam.api.comparison import Comparison
from dcam.biases import BIASES
from dcam.commands.viewer import Viewer, create_app


def test_the_panels_hold_what_the_two_models_say(trained, teacher, photos):
    model, photo = dcam.load(trained), dcam.read_image(photos / "red/00.png")
    comparison, mine, blurred = Comparison(model), dcam.load(teacher), BIASES["blur"]().apply(photo, 100)
    clean, before, after = comparison.panels(comparison.reference(photo, None), "blur", 100)
    target = mine.explain([photo]).cams.ravel()
    assert (clean.said.split()[0], clean.pcc, before.levels) == ("red", None, {})
    for panel, answer in ((before, mine.explain([blurred], 2)), (after, model.explain([blurred], 2))):
        assert panel.pcc == pytest.approx(np.corrcoef(answer.cams.ravel(), target)[0, 1], abs=1e-4)
        assert panel.said.endswith(f" {answer.probabilities.max():.0%}")
    assert after.levels == {"blur": pytest.approx(answer.bias_levels[0])}


@contextlib.contextmanager
def viewing(browser, *arguments):
    command = [sys.executable, "-m", "dcam", "view", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            tab = browser.new_page()
            requests = []
            tab.on("request", lambda request: requests.append(request.url))
            tab.route(lambda url: not url.startswith(address), lambda route: route.abort())
            tab.goto(address)
            expect.set_options(30_000)
            yield tab, process
            assert [url for url in requests if not url.startswith((address, "data:", "blob:"))] == []
            tab.close()
        finally:
            process.kill()


def choose(tab, label, option):
    tab.get_by_label(label, exact=True).select_option(label=option)


@pytest.mark.slow
def test_what_is_drawn_always_belongs_to_the_controls(browser, trained, photos, tmp_path):
    (tmp_path / "<b>notes.jpg").write_text("no photo")
    with viewing(browser, f"--model={trained}", photos) as (tab, process):
        panels, slider, level = tab.locator("#panels"), tab.locator("[type=range]"), tab.locator("#level")
        expect(panels).to_contain_text("Maps of blue in blue/00.png. The fault is blur, σ = 60")
        expect(panels.locator("img")).to_have_count(3)
        expect(panels).to_contain_text("Predicted blur")
        slider.press("Home")
        expect(panels).to_contain_text("σ = 0")
        expect(panels.locator("figure").nth(1)).to_contain_text("PCC 1.00")
        assert slider.evaluate("x => getComputedStyle(x).outlineStyle") == "solid"
        choose(tab, "Fault", "low light")
        expect(panels).to_contain_text("stops = 3. This model was debiased for “blur”")
        assert level.input_value() == slider.input_value() == "3"
        for typed in ("50", "-5", "", "nan"):
            level.fill(typed)
            expect(panels.get_by_role("alert")).to_contain_text("must be a number from 0 to")
            level.fill("2")
            expect(panels).to_contain_text("stops = 2.")

        # The first answer arrives only after two more choices.
        held = []
        tab.route("**/panels?*", lambda route: held.append(route), times=1)
        choose(tab, "Photo", "red/01.png")
        choose(tab, "Photo", "green/00.png")
        choose(tab, "Fault", "fog")
        expect(panels).to_have_attribute("aria-busy", "true")
        held[0].continue_()
        expect(panels).to_have_attribute("aria-busy", "false")
        assert "Maps of green in green/00.png. The fault is fog" in panels.inner_text()

        tab.locator("[type=file]").set_input_files(tmp_path / "<b>notes.jpg")
        expect(panels.get_by_role("alert")).to_contain_text("<b>notes.jpg: not a photo")
        for colour, name in (("red", "first.png"), ("green", "second.png")):
            drop = """([bytes, name]) => { const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
                dispatchEvent(new DragEvent("drop", {dataTransfer})); }"""
            tab.evaluate(drop, [list((photos / colour / "03.png").read_bytes()), name])
            expect(panels).to_contain_text(f"Maps of {colour} in {name}")
            expect(tab.locator("#photo :checked")).to_have_text(name)
        choose(tab, "Class", "blue")
        expect(panels).to_contain_text("Maps of blue")
        assert tab.evaluate("[...document.querySelectorAll('#panels img')].every(i => i.naturalWidth)")

        tab.set_viewport_size({"width": 390, "height": 660})
        tab.evaluate("scrollTo(0, 0)")
        for part in (slider, *panels.locator("img").all()):
            expect(part).to_be_in_viewport(ratio=1)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 143
        slider.press("End")
        expect(panels.get_by_role("alert")).to_contain_text("does not answer")


def test_the_viewer_names_imagenets_classes_and_answers_only_to_its_own_name(teacher, photos):
    model = dcam.load(teacher, classes=["n01440764", "n02102040", "n03888257"])
    client = create_app(Viewer(Comparison(model), [photos / "red"])).test_client()
    both = client.get("/").text + client.get("/panels?photo=0&fault=blur&level=1").text
    assert "Maps of <b>parachute" in both and "n0" not in re.sub('src="[^"]*"', "", both)
    assert client.get("/", headers={"Host": "elsewhere.example"}).status_code == 400


def test_a_plain_model_gets_two_panels(teacher, photos):
    comparison = Comparison(dcam.load(teacher, classes=["a", "b", "c"]))
    panels = comparison.panels(comparison.reference(dcam.read_image(photos / "red/00.png"), 0), "fog", 0)
    assert [panel.said.split()[0] for panel in panels] == ["c", "c"]
