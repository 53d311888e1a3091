import itertools
import json

import numpy as np
import pytest
import sacrebleu
import sklearn.metrics
from dcam.experiments.study.plan import plan_study
from dcam.experiments.study1 import STUDY

import dcam
from dcam.biases import simulated
from dcam.data import images
from dcam.data.sources import open_data
from dcam.evaluation import readable
from dcam.training.variants import VARIANTS
from tests import support
from tests.support import read_csv, request, serve, value

pytestmark = pytest.mark.slow
SMALL = ["--weights=none", "--preset=smoke"]


@pytest.fixture(scope="module")
def root(cli, tmp_path_factory):
    root = tmp_path_factory.mktemp("five")
    for name, kind in {
        "imagenette": "",
        "ntcir12": "-imbalanced",
        "coco": "-captions",
        "transattr": "-attributes",
    }.items():
        cli(
            "prepare",
            "scenes",
            f"--kind=scenes{kind}",
            "--train_per_class=8",
            "--test_per_class=2",
            f"--out={root / name}",
        )
    flags = [
        "--backbone=tiny",
        "--recipe=paper",
        "--level_units=8",
        "--decoder_epochs=30",
        "--decoder_learning_rate=0.03",
    ]
    cli("studies", f"--data={root}", f"--out={root}/out", *SMALL, *flags)
    return root


def photos_of(root, name, folder):
    photos = open_data(root / name).split("test")
    files = [photos[position].image for position in range(len(photos))]
    folder.mkdir()
    for number, file in enumerate(files):
        (folder / f"{number}.png").write_bytes(file)
    return photos, files


def test_every_study_has_all_variants_and_a_place_in_the_index(root):
    index = (root / "out" / "index.html").read_text()
    for name in (f"study{number}" for number in range(1, 6)):
        rows = read_csv(root / "out" / name / "results.csv")
        assert {row["variant"] for row in rows} - {"centre"} == {"regular", "mean_cam", *list(VARIANTS)[:6]}
        assert f'href="{name}/report.html"' in index and ("bleu4" in {row["metric"] for row in rows}) == (
            name == "study3"
        )


def test_r_squared_of_each_side(root, tmp_path):
    model, bias = dcam.load(root / "out/study4/models/seed0/debiased_mb_mt"), simulated("colour_temperature")
    photos = open_data(root / "ntcir12").split("test")
    for side, levels in (("orange", (-3600, -1800, 0)), ("blue", (0, 1800, 3600))):
        guesses = model.explain(
            [bias.render(photos[i], level) for level in levels for i in range(10)]
        ).bias_levels
        expected = sklearn.metrics.r2_score(np.repeat(levels, 10), guesses)
        assert value(root / "out/study4", "debiased_mb_mt", "", f"bias_r2_{side}") == pytest.approx(
            expected, abs=0.01
        )


def test_a_captioner_is_scored_explained_and_served_alike(cli, root, tmp_path):
    folder, (photos, files) = (
        root / "out/study3/models/seed0/debiased_mb_mt",
        photos_of(root, "coco", tmp_path / "in"),
    )
    model, pixels, asked = dcam.load(folder), list(map(images.decode, files)), "A pink  Zebra, near!"
    own, given = model.explain(pixels), model.explain(pixels[:2], asked)
    score = sacrebleu.corpus_bleu(own.captions, [photos.captions.tolist()], tokenize="none").score / 100
    assert (
        value(root / "out/study3", "debiased_mb_mt", 0, "bleu4") == pytest.approx(score, abs=1e-6)
        and score > 0
    )
    assert len(set(own.captions)) > 1
    assert given.words[0] == ["a", "pink", "<unknown>", "near"] and not given.word_cams[:, 4:].any()
    cli("explain", f"--model={folder}", f"--out={tmp_path}/maps", tmp_path / "in")
    assert [row["label"] for row in read_csv(tmp_path / "maps/explanations.csv")] == own.captions
    assert len(list((tmp_path / "maps/words").iterdir())) == 10
    requests = {"own": request(files), "given": request(files[:2], "explain_class", class_name=[asked] * 2)}
    for served, ours in zip(
        serve(model.export(tmp_path / "served"), requests).values(), (own, given), strict=True
    ):
        assert served["label"]["value"] == ours.captions
        for name, array in (
            ("cam", ours.cams),
            ("word_cams", ours.word_cams),
            ("bias_level", ours.bias_levels),
        ):
            np.testing.assert_allclose(served[name]["value"], array, atol=2e-3)


@pytest.mark.exhaustive
def test_the_deep_recipe_leaves_a_captioner_as_it_is_and_adapts_it(cli, root, tmp_path):
    flags = ["--backbone=tiny", "--recipe=deep", "--levels=100", "--nocache", *SMALL]
    cli("train", f"--data={root}/coco", f"--out={tmp_path}", *flags)
    model = dcam.load(tmp_path)
    ours, theirs = (each.keras_model.get_layer("head").get_weights() for each in (model, model.original))
    assert all(np.array_equal(*pair) for pair in zip(ours, theirs, strict=True))
    assert model.keras_model.get_layer("tail").get_layer("adapter1_up").kernel.numpy().any()


@pytest.mark.exhaustive
def test_a_multi_label_model_is_evaluated_explained_and_served(cli, root, tmp_path):
    folder, (_, files) = (
        root / "out/study5/models/seed0/debiased_mb_mt",
        photos_of(root, "transattr", tmp_path / "in"),
    )
    cli("evaluate", f"--model={folder}", f"--data={root}/transattr", f"--out={tmp_path}/scores")
    assert value(tmp_path / "scores", "debiased_mb_mt", 0.5, "pr_auc") == pytest.approx(
        value(root / "out/study5", "debiased_mb_mt", 0.5, "pr_auc"), abs=0.02
    )
    cli("explain", f"--model={folder}", f"--out={tmp_path}/maps", tmp_path / "in")
    model, rows = dcam.load(folder), read_csv(tmp_path / "maps/explanations.csv")
    served = serve(model.export(tmp_path / "served"), {"": request(files)})[""]
    assert served["label"]["value"] == [row["label"] for row in rows]
    for row, scores in zip(rows, np.array(served["probabilities"]["value"]), strict=True):
        assert row["labels"] == ";".join(itertools.compress(model.classes, scores > 0.5))


def test_backbones_are_compared_and_road_joins_the_report(cli, drawing, photos, tmp_path, monkeypatch):
    monkeypatch.setitem(support.BACKBONES, "other", support.BACKBONES["tiny"])
    flags = ["--backbone=tiny,other", "--variants=debiased_sb_mt", "--levels=32", "--road", "--road_photos=4"]
    with drawing():
        result = cli("study2", f"--data={photos}", f"--out={tmp_path}", *SMALL, *flags)
    assert {row["backbone"] for row in read_csv(tmp_path / "results.csv")} == {"tiny", "other"}
    assert "<details><summary>This run could not test" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures/backbones.pdf").exists() and (
        tmp_path / "backbones/other/report.html"
    ).exists()
    scores = {
        (r["judge"], r["method"]): float(r["value"])
        for r in read_csv(tmp_path / "road_scores.csv")
        if r["metric"] == "probability"
    }
    own, clean = json.loads((tmp_path / "run.json").read_text())["summary"]["road"]
    assert f": {scores['debiased_sb_mt', 'debiased_sb_mt'] - scores['regular', 'regular']:+.3f} [" in own
    assert f": {scores['clean', 'debiased_sb_mt'] - scores['clean', 'regular']:+.3f} [" in clean
    assert "On the clean photos" in result.out


def test_data_of_the_wrong_kind_is_refused(refusal, root, photos, teacher, tmp_path):
    flags, captioner = (
        ["--backbone=tiny", *SMALL, f"--out={tmp_path}"],
        root / "out/study3/models/seed0/regular",
    )
    assert "needs clean caption photos" in refusal("study3", f"--data={photos}", *flags)
    assert "is a caption dataset" in refusal("study4", f"--data={root}/coco", *flags)
    assert "has no night frames" in refusal("train", f"--data={photos}", "--bias=day_to_night", *flags)
    assert "--split applies" in refusal("study2", f"--data={photos}", "--split=day", *flags)
    assert "how to get it" in refusal("study3", "--preset=paper")
    assert "holds labels, and not words" in refusal("bundle", f"--data={root}/coco", "--levels=8", *flags)
    assert "must be a classifier" in refusal("train", f"--data={root}/coco", f"--model={teacher}", flags[-1])
    assert "task is caption" in refusal("evaluate", f"--data={photos}", f"--model={captioner}", flags[-1])
    assert "gives words" in refusal("road", f"--data={root}/coco", f"--model={captioner}", flags[-1])


def test_a_study_trains_our_recipe_on_the_same_photos_and_opens_with_all_five(cli, root, tmp_path):
    flags = [f"--data={root}/imagenette", "--backbone=tiny", "--levels=32", "--epochs=1", f"--out={tmp_path}"]
    cli("study1", *flags, *SMALL)
    variants = {row["variant"] for row in read_csv(tmp_path / "results.csv")}
    assert variants == {"regular", "mean_cam", "centre", "debiased_mb_deep", *list(VARIANTS)[:6]}
    opening = (tmp_path / "report.html").read_text().partition("<h2>")[0]
    for name in ("regular", "finetuned_mb_st", "debiased_mb_mt", "debiased_mb_deep", "mean_cam"):
        assert f"<th>{readable(name)}</th>" in opening and f"<figcaption>{readable(name)}: " in opening
    settings = plan_study(
        STUDY, data=str(root / "imagenette"), backbone="tiny", weights="none", preset="quick"
    )
    assert settings.recipe.settings.train_photos == settings.paper.settings.train_photos == 1000
    assert (settings.recipe.settings.epochs, settings.paper.settings.epochs) == (4, 6)
