"""Both studies from consent to code in headless Chromium, with each kind of input device."""

import contextlib
import os
import shutil
import socket
import subprocess
import time

import pytest
from dcam.experiments.survey import flow
from dcam.experiments.survey.store import Store
from playwright.sync_api import expect

from tests.support import exhaustive

pytestmark = pytest.mark.slow


def by_pointer(tab, question, want, touch):
    fields = tab.locator(f"[name={question.name}]")
    if question.kind == "points":
        plus = tab.locator(".share button[value='10']").nth(1)
        for _ in range(11):
            (plus.tap if touch else plus.click)()
    elif question.kind == "text":
        fields.fill(want)
    else:
        for index in want if question.kind == "cells" else [question.options.index(want)]:
            (fields.nth(index).tap if touch else fields.nth(index).click)()


def by_keyboard(tab, question, want):
    keys = ["Tab"]
    if question.kind == "cells":
        keys += [*["ArrowDown"] * (want[0] // 5), *["ArrowRight"] * (want[0] % 5), "Space"]
    elif question.kind == "points":
        keys += ["Tab", *"100", *["Tab"] * (len(question.options) - 2)]
    else:
        keys += (
            list(want)
            if question.kind == "text"
            else ["Space", *["ArrowDown"] * question.options.index(want)]
        )
    for key in keys:
        tab.keyboard.press(key)


def wanted(page, question):
    right, options = page.facts.get("right"), question.options
    if question.kind == "cells":
        return right[:1] if right else [7]
    if question.kind == "points":
        return {option: 100 * (index == 1) for index, option in enumerate(options)}
    return right or ("ok" if question.kind == "text" else options[2])


def complete(browser, url, store, device):
    """Returns what was entered on each page."""
    size = {"width": 360, "height": 740} if device == "touch" else {"width": 1200, "height": 900}
    tab = browser.new_context(
        viewport=size, has_touch=device == "touch", is_mobile=device == "touch", ignore_https_errors=True
    ).new_page()
    tab.goto(f"{url}/?PROLIFIC_PID={device}&STUDY_ID=65f1c0de8a7b4c2d9e3f0a1b&SESSION_ID=0x1y2z")
    with tab.expect_navigation():
        tab.get_by_text("I agree").click()
    entered = []
    for number in range(len(flow.pages(store.setup, 0))):
        page = flow.pages(store.setup, store.participant(device)["place"])[number]
        if number in (7, 8):
            (tab.go_back if number == 7 else tab.reload)()
        tab.wait_for_selector(f"[name=page][value='{number}']", state="attached")
        tab.wait_for_load_state()
        entered.append({question.name: wanted(page, question) for question in page.questions})
        for question in page.questions:
            want = entered[-1][question.name]
            by_keyboard(tab, question, want) if device == "keyboard" else by_pointer(
                tab, question, want, device == "touch"
            )
        assert tab.evaluate("[...document.images].every(i => i.naturalWidth)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= size["width"]
        with tab.expect_navigation():
            if device == "keyboard":
                tab.keyboard.press("Tab")
                tab.keyboard.press("Enter")
            else:
                tab.get_by_text("Continue").click()
    assert tab.inner_text(".code") == store.participant(device)["code"] and tab.url.startswith(url)
    return entered


@pytest.mark.parametrize("study", ["helpfulness", *exhaustive("truthfulness")])
@pytest.mark.parametrize("device", ["touch", "keyboard", *exhaustive("mouse")])
def test_a_study_is_completed_with_each_device(browser, serving, tmp_path, study, device):
    with serving(study, tmp_path) as url:
        entered = complete(browser, url, store := Store(tmp_path), device)
        stored = store.everything()[1]
        assert [row["answer"] for row in stored] == entered
        assert all(row["seconds"] > 0 for row in stored)


PROXY = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location / {{ proxy_pass {url}; }}
  }}
}}
"""


@contextlib.contextmanager
def behind_https(url, folder):
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no nginx on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(PROXY.format(port=port, url=url))
    files = ["-keyout", "key.pem", "-out", "cert.pem", "-subj", "/CN=localhost"]
    subprocess.run(["openssl", "req", "-x509", "-nodes", *files], cwd=folder, check=True, capture_output=True)
    with subprocess.Popen([nginx, "-p", folder, "-e", "stderr", "-c", "nginx.conf"]) as proxy:
        try:
            while not (folder / "nginx.pid").exists():  # It is written once the port is open.
                assert proxy.poll() is None
                time.sleep(0.02)
            yield f"https://127.0.0.1:{port}"
        finally:
            proxy.kill()


@pytest.mark.parametrize("study", ["truthfulness", *exhaustive("helpfulness")])
def test_a_study_is_completed_behind_an_https_proxy(browser, serving, tmp_path, study):
    with serving(study, tmp_path / "answers") as url, behind_https(url, tmp_path) as secure:
        entered = complete(browser, secure, store := Store(tmp_path / "answers"), "mouse")
        assert [row["answer"] for row in store.everything()[1]] == entered


def at_page(browser, url, store, number):
    """A tab whose participant has answered the pages before that one."""
    tab = browser.new_context(viewport={"width": 900, "height": 1400}).new_page()
    tab.goto(f"{url}/?id=a")
    with tab.expect_navigation():
        tab.get_by_text("I agree").click()
    for done, page in enumerate(flow.pages(store.setup, 0)[:number]):
        store.answer(
            "a", done, page, {question.name: wanted(page, question) for question in page.questions}, 1
        )
    tab.reload()
    return tab


def test_what_is_filled_in_outlives_a_reload_and_a_server_that_is_down(browser, serving, tmp_path):
    with serving("helpfulness", tmp_path) as url:
        tab = at_page(browser, url, store := Store(tmp_path), 6)
        points = tab.locator("[name=points]")
        points.nth(0).fill("33.3")
        points.nth(1).fill("66.7")
        expect(tab.locator("output")).to_have_text("Use whole numbers from 0 to 100")
        points.nth(0).fill("33")
        points.nth(1).fill("67")
        tab.locator("[name=reason]").fill("my reason")
        tab.locator("[name=truthfulness]").nth(4).click()
        tab.reload()
        expect(tab.locator("output")).to_have_text("All 100 points given")
        tab.locator("[name=helpfulness]").nth(0).click()
    with tab.expect_event("framenavigated"):
        tab.get_by_text("Continue").click()
    with serving("helpfulness", tmp_path, url.rpartition(":")[2]):
        tab.go_back()
        with tab.expect_navigation():
            tab.get_by_text("Continue").click()
        assert tab.locator("[name=reason]").input_value() == ""
    answer = store.stored_answer("a", 6)
    assert (list(answer.pop("points").values())[:2], answer) == (
        [33, 67],
        {"truthfulness": 5, "helpfulness": -3, "reason": "my reason"},
    )


def test_enter_back_and_a_double_click_do_what_was_meant(browser, serving, tmp_path):
    with serving("helpfulness", tmp_path) as url:
        tab, squares = at_page(browser, url, store := Store(tmp_path), 3), "[type=checkbox]"
        with tab.expect_navigation():
            tab.get_by_text("Continue").click()
        expect(tab.get_by_role("alert")).to_contain_text("missing")
        tab.locator(squares).nth(7).press("Enter")
        expect(tab.locator(squares).nth(7)).to_be_checked()
        # The button is put where a square of the next page will be, and that page's clock is held at 400 ms.
        box = tab.locator(squares).nth(12).bounding_box()
        x, y = box["x"] + 20, box["y"] + 10
        place = f"Object.assign(button.style, {{position: 'fixed', left: '{x - 9}px', top: '{y - 9}px'}})"
        tab.locator("button").evaluate(f"button => {{ {place}; Date.now = () => 0; }}")
        tab.add_init_script("Date.now = () => 400")
        with tab.expect_navigation():
            tab.mouse.click(x, y)
        assert tab.evaluate(f"document.elementFromPoint({x}, {y}).type") == "checkbox"
        tab.mouse.click(x, y)
        assert store.stored_answer("a", 3) == {"answer": [7]} and not tab.locator(":checked").count()
        tab.evaluate("() => { Date.now = () => 900; }")
        tab.mouse.click(x, y)
        assert tab.locator(":checked").count() == 1
        tab.go_back()
        expect(tab.locator("h1")).to_have_text("Check 4 of 4")


def test_scrolling_changes_no_points(browser, serving, tmp_path):
    with serving("helpfulness", tmp_path) as url:
        tab = at_page(browser, url, Store(tmp_path), 6)
        tab.set_viewport_size({"width": 390, "height": 500})
        (points := tab.locator("[name=points]").nth(3)).fill("40")
        device = tab.context.new_cdp_session(tab)
        for part in tab.locator(".share").nth(3).locator("*").all():
            for source in ("touch", "mouse"):
                part.evaluate("x => x.scrollIntoView({block: 'center'})")
                box, top = part.bounding_box(), tab.evaluate("scrollY")
                swipe = {
                    "x": box["x"] + 9,
                    "y": box["y"] + 9,
                    "xDistance": 12,
                    "yDistance": -60,
                    "speed": 2000,
                }
                device.send("Input.synthesizeScrollGesture", swipe | {"gestureSourceType": source})
                assert points.input_value() == "40" and (source == "touch" or tab.evaluate("scrollY") > top)


def test_the_three_maps_have_one_size_at_any_width(browser, serving, tmp_path):
    with serving("truthfulness", tmp_path) as url:
        tab = at_page(browser, url, Store(tmp_path), 7)
        for width in (390, 600, 700, 844, 860, 1200):
            tab.set_viewport_size({"width": width, "height": 800})
            widths = [round(each.bounding_box()["width"]) for each in tab.locator(".third img").all()]
            assert widths == widths[:1] * 3
