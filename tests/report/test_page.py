import re

import numpy as np
import pytest

from tests.support import value


def test_the_gallery_starts_with_the_typical_photo_and_runs_from_worst_to_best(trained):
    page = (trained / "report.html").read_text()
    cards = re.findall(r"<h3>([\w ]+): [^<]+</h3><div class=\"card\">(.*?)</div>", page)
    assert [rank for rank, _ in cards] == [
        "Typical",
        "Worst",
        "Lower quartile",
        "Median",
        "Upper quartile",
        "Best",
    ]
    before, after = np.array(
        [
            [float(x or 0) for x in re.findall(r"(?:match (\S+)|an empty map)</figcaption>", card)][:2]
            for _, card in cards
        ]
    ).T
    assert (np.diff(after[1:]) >= 0).all() and after[1] < after[-1]
    distances = sum(
        abs(x - value(trained, name, 120, "pcc"))
        for x, name in ((before, "regular"), (after, "debiased_mb_deep"))
    )
    assert distances[0] <= distances.min() + 0.02


def test_the_text_has_readable_names_and_defines_its_scores(study):
    page = re.sub(r'src(set)?=".*?"', "", (study.folder / "report.html").read_text())
    assert not re.search("debiased_|finetuned_|mean_cam", page.partition("Their names in the CSV files")[0])
    assert "PR AUC, the area under the precision-recall curve" in page
    is_below_one = value(study.folder, "regular", 0, "pcc") < 0.9995
    assert ("some of its maps are empty" in page) == is_below_one


@pytest.mark.slow
def test_a_phone_shows_the_verdict_at_once_and_every_level_legibly(browser, study):
    tab = browser.new_page(viewport={"width": 360, "height": 740})
    tab.goto((study.folder / "report.html").as_uri())
    for selector in (".finding", ".advice", "tr:nth-child(2)"):
        box = tab.locator(selector).first.bounding_box()
        assert box["y"] + box["height"] < 740
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    assert tab.locator("table, img").evaluate_all(
        "all => all.every(x => x.getBoundingClientRect().right <= 360)"
    )
    edges = tab.locator("table.levels td:last-child").evaluate_all(
        "all => all.map(c => c.getBoundingClientRect().right)"
    )
    assert edges and max(edges) <= 360
    # A chart is drawn at 190 dots an inch, in type of 9 points.
    scale = tab.locator("img.curves").evaluate("img => img.width / img.naturalWidth")
    assert scale * 190 * 9 / 72 > 11
