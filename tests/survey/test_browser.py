"""Both studies from consent to code in headless Chromium, with each kind of input device."""

import pytest
from dcam.experiments.survey import flow
from dcam.experiments.survey.store import Store

pytestmark = pytest.mark.slow


def by_pointer(tab, question, want, touch):
    fields = tab.locator(f"[name={question.name}]")
    if question.kind == "points":
        slider = tab.locator("[type=range]").nth(1)
        box = slider.bounding_box()
        (slider.tap if touch else slider.click)(position={"x": box["width"] - 2, "y": box["height"] / 2})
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


def complete(browser, url, store, device, look=lambda tab, page: None):
    """Returns what was entered on each page."""
    size = {"width": 360, "height": 740} if device == "touch" else {"width": 1200, "height": 900}
    tab = browser.new_context(
        viewport=size, has_touch=device == "touch", is_mobile=device == "touch"
    ).new_page()
    tab.goto(f"{url}/?workerId={device}")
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
        look(tab, page)
        with tab.expect_navigation():
            if device == "keyboard":
                tab.keyboard.press("Tab")
                tab.keyboard.press("Enter")
            else:
                tab.get_by_text("Continue").click()
    assert store.participant(device)["code"] in tab.inner_text("main")
    return entered


@pytest.mark.parametrize("study", flow.STUDIES)
def test_a_study_is_completed_by_mouse_touch_and_keyboard(browser, serving, tmp_path, study):
    with serving(study, tmp_path) as url:
        store = Store(tmp_path)
        for device in ("mouse", "touch", "keyboard"):
            entered = complete(browser, url, store, device)
            stored = [row for row in store.everything()[1] if row["participant"] == device]
            assert [row["answer"] for row in stored] == entered
            assert all(row["seconds"] > 0 for row in stored)
