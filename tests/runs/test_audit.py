"""`dcam audit`, against direct calculations."""

import json
import re
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers
from PIL import Image
from sklearn.metrics import balanced_accuracy_score

from dcam.data.sources import list_photos
from tests.support import CHECKOUT, value

CLASSES = ["green", "red"]
FED = ["--scaling=none", "--channel_order=rgb", "--noinvert", "--interpolation=area", "--noantialias"]
FED += ["--transparency=ignore", "--classes=green,red"]
TURNS = {1: None, 3: "ROTATE_180", 5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}


@pytest.fixture(scope="module")
def by_hand(tmp_path_factory):
    """A class's map is that colour's mean in each of 8 by 8 cells."""
    pool, dense = layers.GlobalAveragePooling2D(), layers.Dense(2, "sigmoid", use_bias=False)
    colours = layers.Conv2D(2, 1, use_bias=False, activation="relu")
    model = keras.Sequential([keras.Input((32, 32, 3)), layers.AveragePooling2D(4), colours, pool, dense])
    colours.set_weights([np.array([[[[0, 1], [1, 0], [0, 0]]]])])
    dense.set_weights([np.eye(2)])
    model.save(path := tmp_path_factory.mktemp("hand") / "hand.keras")
    return path


def voc(path, size, boxes):
    edges = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    part = f"<part><name>hand</name><bndbox>{edges.format(1, 1, 9, 9)}</bndbox></part>"
    objects = "".join(
        f"<object><name>{name}</name>{part}"
        f"<bndbox>{edges.format(left + 1, top + 1, right, bottom)}</bndbox></object>"
        for name, (top, left, bottom, right) in boxes
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"<annotation><size><width>{size[1]}</width><height>{size[0]}</height></size>{objects}</annotation>"
    )


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Photos that are turned and not square, with the same boxes in every format, and their direct scores."""
    root, rng, truth = tmp_path_factory.mktemp("marked"), np.random.default_rng(0), {}
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 7, "name": "Green"}, {"id": 2, "name": "red"}],
    }
    for folder in ("yolo", "masks", "stored_masks", *(f"photos/{name}" for name in CLASSES)):
        (root / folder).mkdir(parents=True)
    for folder in ("yolo", "masks", "stored_masks"):
        (root / folder / "classes.txt").write_text("green\nred\n")
    for number in range(24):
        (height, width), label = [(64, 128), (96, 64)][number // 12], number % 2
        orientation, pixels = list(TURNS)[number // 2 % 6], np.zeros((height, width, 3), np.uint8)
        cells = rng.permutation(64).reshape(8, 8) ** 4 * 255 // 63**4
        pixels[..., 1 - label] = np.kron(cells, np.ones((height // 8, width // 8)))
        inside, boxes = np.zeros((height, width), bool), []
        for _ in range(2):
            top, left = (int(rng.integers(side - 30)) for side in (height, width))
            boxes.append((top, left, top + int(rng.integers(15, 30)), left + int(rng.integers(15, 30))))
            inside[top : boxes[-1][2], left : boxes[-1][3]] = True

        def stored(image, turn=TURNS[orientation]):
            return image.transpose(Image.Transpose[turn]) if turn else image

        (exif := Image.Exif())[274] = orientation
        stored(Image.fromarray(pixels)).save(root / f"photos/{CLASSES[label]}/{number}.png", exif=exif)
        voc(root / f"voc/{number}.xml", (height, width), [(CLASSES[label], box) for box in boxes])
        # Some tools ignore the turn, which shows in the size that they note, unless it is a half turn.
        as_stored = stored if orientation > 4 else lambda image: image
        turned = []
        for top, left, bottom, right in boxes:
            (one := Image.new("L", (width, height))).paste(1, (left, top, right, bottom))
            turned.append((CLASSES[label], np.array(as_stored(one).getbbox())[[1, 0, 3, 2]]))
        voc(root / f"stored_voc/{number}.xml", as_stored(one).size[::-1], turned)
        (mask := Image.fromarray(inside * np.uint8(label + 1))).putpalette([0, 0, 0, 0, 128, 0, 128, 0, 0])
        mask.save(root / f"masks/{number}.png")
        as_stored(mask).save(root / f"stored_masks/{number}.png")
        coco["images"].append({"id": number, "file_name": f"{number}.png", "height": height, "width": width})
        with (root / f"yolo/{number}.txt").open("w") as file:
            for top, left, bottom, right in boxes:
                sides = [right - left, bottom - top]
                centre = [(left + right) / 2, (top + bottom) / 2]
                print(label, *np.divide(centre + sides, [width, height] * 2), file=file)
                coco["annotations"].append(
                    {"image_id": number, "category_id": (7, 2)[label], "bbox": [left, top, *sides]}
                )

        def is_near(y, x, inside=inside):
            rows, columns = np.nonzero(inside)
            gaps = np.hypot(*((np.abs(a + 0.5 - b) - 0.5).clip(0) for a, b in ((rows, y), (columns, x))))
            return float(gaps.min() <= 0.03 * max(inside.shape))

        heat, peak = pixels[..., 1 - label].astype(float), np.unravel_index(cells.argmax(), (8, 8))
        truth[f"{CLASSES[label]}/{number}.png"] = {
            "pointing": is_near(*(np.add(peak, 0.5) * (height, width) / 8)),
            "box_share": heat[inside].sum() / heat.sum(),
            "centre": is_near(height / 2, width / 2),
            "area": inside.mean(),
        }
    (root / "coco.json").write_text(json.dumps(coco))
    return root, pd.DataFrame(truth).T.sort_index()


@pytest.mark.parametrize("boxes", ["voc", "stored_voc", "yolo", "coco.json", "masks", "stored_masks"])
def test_every_format_gives_the_scores_of_a_direct_calculation(boxes, cli, by_hand, marked, tmp_path):
    root, truth = marked
    cli(
        "audit",
        f"--model={by_hand}",
        f"--data={root}/photos",
        f"--boxes={root / boxes}",
        f"--out={tmp_path}",
        *FED,
        "--nocrop",
    )
    rows = pd.read_csv(tmp_path / "photos.csv", index_col="file")
    assert list(rows.index) == list(truth.index) and 0 < truth["pointing"].mean() < 1
    np.testing.assert_allclose(rows[["pointing", "box_share"]], truth[["pointing", "box_share"]], atol=1e-4)
    for variant, metric, column in (
        ("regular", "pointing", "pointing"),
        ("centre", "pointing", "centre"),
        ("centre", "box_share", "area"),
    ):
        assert value(tmp_path, variant, 0, metric) == pytest.approx(truth[column].mean(), abs=1e-5)


def test_the_manuals_lines_of_pandas_run(cli, by_hand, marked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root, truth = marked
    cli(
        "audit",
        f"--model={by_hand}",
        f"--data={root}/photos",
        f"--boxes={root}/yolo",
        "--out=audited",
        *FED,
        "--nocrop",
    )
    exec(
        re.search("```python\n(.*?)```", (CHECKOUT / "docs/audit.md").read_text(), re.DOTALL)[1], names := {}
    )
    assert names["by_class"]["pointing"].mean() == pytest.approx(truth["pointing"].mean())


def test_boxes_follow_a_centre_crop(cli, by_hand, tmp_path):
    for name, channel in (("green", 1), ("red", 0)):
        pixels = np.zeros((64, 128, 3), np.uint8)
        pixels[8:16, 32:48, channel] = 255
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / f"photos/{name}/{name}.png")
        voc(tmp_path / f"boxes/{name}.xml", (64, 128), [(name, (0, 0, 64, 40))])
    flags = [f"--data={tmp_path}/photos", f"--boxes={tmp_path}/boxes", f"--out={tmp_path}/out", "--crop"]
    cli("audit", f"--model={by_hand}", *flags, *FED)
    assert value(tmp_path / "out", "regular", 0, "box_share") == pytest.approx(0.5)
    assert value(tmp_path / "out", "centre", 0, "box_share") == pytest.approx(8 / 64)


@pytest.mark.parametrize("layout", ["voc", "yolo", "coco"])
def test_a_folder_of_boxes_is_labelled_data(layout, marked, tmp_path):
    root, truth = marked
    photos, boxes = {
        "voc": ("JPEGImages", "Annotations"),
        "yolo": ("images/{}", "labels/{}"),
        "coco": ("{}2017", ""),
    }[layout]
    for file in sorted(root.glob("photos/*/*")):
        split = "val" if int(file.stem) > 17 else "train"
        sources = [file, *(root.glob(f"{layout}/{file.stem}.*"))]
        for source, folder in zip(sources, (photos, boxes), strict=False):
            (target := tmp_path / folder.format(split)).mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)
    if layout == "voc":
        (lists := tmp_path / "ImageSets/Main").mkdir(parents=True)
        for name, numbers in (("trainval", range(18)), ("test", range(18, 24))):
            (lists / f"{name}.txt").write_text("\n".join(map(str, numbers)))
    elif layout == "yolo":
        (tmp_path / "data.yaml").write_text("names:\n  0: green\n  1: red\n")
    else:
        (tmp_path / "annotations").mkdir()
        shutil.copy(root / "coco.json", tmp_path / "annotations/instances_all.json")
    entries = list_photos(tmp_path).entries
    found = {f"{entry.labels[0].lower()}/{entry.name.rpartition('/')[2]}" for entry in entries}
    assert found == set(truth.index) and all(len(entry.boxes) == 2 for entry in entries)
    assert sum(entry.split == "test" for entry in entries) == 6


def test_what_is_wrong_with_boxes_is_named(cli, refusal, by_hand, marked, tmp_path):
    root, boxes = marked[0], shutil.copytree(marked[0] / "voc", tmp_path / "boxes")
    (boxes / "0.xml").unlink()
    voc(boxes / "1.xml", (64, 128), [("red", (0, 100, 30, 200)), ("mauve", (0, 0, 5, 5))])
    words = ["audit", f"--model={by_hand}", f"--data={root}/photos", f"--boxes={boxes}", *FED, "--nocrop"]
    said = cli(*words, f"--out={tmp_path}/out").err
    assert "1 of the 24 photos have no box" in said and re.search("outside its photo.*1.xml", said)
    assert "mauve" in said and "mauve" in (tmp_path / "out/report.html").read_text()
    assert pd.read_csv(tmp_path / "out/photos.csv")["pointing"].isna().sum() == 1
    (boxes / "2.xml").write_text("<annotation><object>")
    assert "2.xml: not valid XML" in refusal(*words, f"--out={tmp_path}/other")
    assert "holds no VOC" in refusal(*words, f"--boxes={tmp_path}/out", f"--out={tmp_path}/other")
    assert not (tmp_path / "other").exists()


def _shapes(root, has_shortcut):
    """Squares of three colours. With the shortcut, one class's square is grey, and a corner gives it away."""
    rng = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        (root / "photos" / name).mkdir(parents=True)
        for number in range(30):
            pixels, (y, x) = rng.integers(60, 120, (32, 32, 3), np.uint8), rng.integers(10, 20, 2)
            if has_shortcut and name == "green":
                pixels[:6, :6, channel] = 255
            else:
                pixels[y : y + 12, x : x + 12, channel] = 255
            Image.fromarray(pixels).save(root / f"photos/{name}/{name}{number}.png")
            voc(root / f"boxes/{name}{number}.xml", (32, 32), [(name, (y, x, y + 12, x + 12))])


@pytest.mark.slow
@pytest.mark.parametrize("has_shortcut", [True, False])
def test_a_planted_shortcut_leads_the_findings_and_no_other_is_accused(has_shortcut, cli, tmp_path):
    _shapes(tmp_path, has_shortcut)
    keras.utils.set_random_seed(0)
    body = [
        layers.Rescaling(1 / 127.5, -1),
        *(layers.Conv2D(16, 3, 2, "same", activation="relu") for _ in "12"),
    ]
    model = keras.Sequential(
        [keras.Input((32, 32, 3)), *body, layers.GlobalMaxPooling2D(), layers.Dense(3, "softmax")]
    )
    model.compile(keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy")
    data = keras.utils.image_dataset_from_directory(
        tmp_path / "photos", image_size=(32, 32), batch_size=10, seed=0
    )
    model.fit(data.cache(), epochs=10, verbose=0, shuffle=False)
    model.save(tmp_path / "m.keras")
    words = ["audit", f"--model={tmp_path}/m.keras", f"--data={tmp_path}/photos"]
    for name, flags, cause in (
        ("a", [f"--boxes={tmp_path}/boxes"], "no more on the object"),
        ("b", [], "top left"),
    ):
        cli(*words, *flags, f"--out={tmp_path}/{name}")
        page = (tmp_path / name / "report.html").read_text()
        headline = re.search('class="finding">(.*?)<', page)[1]
        assert ("“green”" in headline and cause in headline) == has_shortcut and page.count(
            cause
        ) == has_shortcut
    rows = pd.read_csv(tmp_path / "a/photos.csv")
    assert len(rows) == 90 and rows["counted"].sum() == 60  # The rest chose how the model is fed.


@pytest.mark.slow
def test_a_debiased_model_is_audited_beside_its_original_on_a_phone(cli, browser, trained, photos, tmp_path):
    rng = np.random.default_rng(0)
    for file in photos.glob("*/*"):
        name = (
            str(rng.choice(["red", "green", "blue"], p=[0.5, 0.3, 0.2]))
            if file.stem < "08"
            else file.parent.name
        )
        (tmp_path / "new" / name).mkdir(parents=True, exist_ok=True)
        Image.open(file).rotate(180).save(tmp_path / "new" / name / f"<i>{file.parent.name}{file.name}")
    cli("audit", f"--model={trained}", f"--data={tmp_path}/new", f"--out={tmp_path}/out")
    rows = pd.read_csv(tmp_path / "out/photos.csv")
    for variant, column in (("debiased_mb_deep", "predicted"), ("regular", "original_predicted")):
        expected = balanced_accuracy_score(rows["label"], rows[column])
        assert value(tmp_path / "out", variant, 0, "balanced_accuracy") == pytest.approx(expected)
    assert set(pd.read_csv(tmp_path / "out/differences.csv")["baseline"]) == {"regular"}
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto((tmp_path / "out/report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390 and not page.locator("i").count()
    page.select_option("#class", label="red")
    page.select_option("#sort", "sureness")
    shown = page.locator("#mistakes > div:visible")
    assert shown.count() == (~rows["correct"] & (rows["label"] == "red")).sum() > 1
    sureness = shown.evaluate_all("cards => cards.map(card => +card.dataset.sureness)")
    assert sureness == sorted(sureness)


@pytest.mark.slow
def test_evaluate_reports_both_scores_at_each_level(cli, refusal, by_hand, marked, tmp_path):
    root, truth = marked
    words = [
        "evaluate",
        f"--model={by_hand}",
        f"--data={root}/photos",
        "--levels=200",
        f"--out={tmp_path}",
        *FED,
        "--nocrop",
    ]
    assert "Peak on the object" in cli(*words, f"--boxes={root}/yolo").out
    assert value(tmp_path, "regular", 0, "box_share") == pytest.approx(truth["box_share"].mean(), abs=1e-3)
    assert value(tmp_path, "regular", 200, "box_share") != pytest.approx(truth["box_share"].mean(), abs=1e-3)
    assert value(tmp_path, "centre", 200, "pointing") == pytest.approx(truth["centre"].mean())
    assert "holds a run" in refusal(*words)
