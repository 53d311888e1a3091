import json

import numpy as np
import pytest
import statsmodels.formula.api as smf
from dcam.experiments.survey import flow, mixed_models, tidy
from dcam.experiments.survey.simulate import made_up
from dcam.experiments.survey.stimulus_set import Stimuli, picture_name
from dcam.experiments.survey.store import Store

from tests.support import read_csv


def simulate(cli, stimuli, out, study, effect, participants=30):
    flags = [f"--study={study}", f"--effect={effect}", f"--participants={participants}"]
    cli("survey", "simulate", f"--stimuli={stimuli}", f"--out={out}", *flags)
    return tidy.tables(Store(out))[1]


@pytest.mark.parametrize("study", flow.STUDIES)
def test_a_planted_effect_is_recovered_and_labelled_as_simulated(cli, stimuli, tmp_path, study):
    simulate(cli, stimuli, tmp_path / "a", study, 2)
    result = cli("survey", "analyse", f"--answers={tmp_path}/a", f"--out={tmp_path}/b")
    assert "Significant for truthfulness: blur, cam, blur × cam." in result.out
    for row in read_csv(tmp_path / "b" / "contrasts.csv"):
        if row["measure"] == "truthfulness" and row["blur"] != "all":
            planted = 2 * (row["contrast"].endswith(" biased") and row["blur"] != "0")
            assert float(row["value"]) == pytest.approx(planted, abs=0.75)
            assert (float(row["p"]) < 0.001) == bool(planted)
    assert "SIMULATED" in result.out and "SIMULATED" in (tmp_path / "b" / "report.html").read_text()
    tables = list((tmp_path / "b").glob("*.csv"))
    assert len(tables) == 4 and all(row["simulated"] == "True" for file in tables for row in read_csv(file))


@pytest.mark.parametrize("study", flow.STUDIES)
def test_no_effect_is_found_where_none_was_planted(cli, stimuli, tmp_path, study):
    ratings = simulate(cli, stimuli, tmp_path, study, 0)
    for measure in set(tidy.MEASURES[study]) - {"selection_similarity"}:  # That one follows the maps.
        fit = mixed_models.fit(ratings, measure)
        assert min(fit.effects["p"].min(), fit.contrasts["p"].min()) > mixed_models.SIGNIFICANCE
    with pytest.raises(mixed_models.NoModelError, match="too few answers"):
        mixed_models.fit(ratings[ratings["trial"] == 1], "truthfulness")


def test_the_tests_are_those_of_the_formula_interface(cli, stimuli, tmp_path):
    ratings = simulate(cli, stimuli, tmp_path, "truthfulness", 1, 12)
    rows = ratings.assign(time=np.minimum(ratings["seconds"].rank(pct=True) * 3 // 1, 2))
    b, c, label, time = (f"C({name}, Sum)" for name in ("blur", "cam", "label", "time"))
    model = smf.mixedlm(
        f"truthfulness ~ {b} * {c} + ({label} + {time}) * ({b} + {c})", rows, groups="participant"
    )
    table = model.fit().wald_test_terms(scalar=True).table
    ours = mixed_models.fit(ratings, "truthfulness").effects.set_index("effect")
    for effect, term in (("cam", c), ("blur × cam", f"{b}:{c}"), ("label", label)):
        assert ours["F"][effect] * ours["df"][effect] == pytest.approx(table["statistic"][term], rel=0.02)
    first = ratings.iloc[0]
    heat = Stimuli.read(stimuli).photos[first["photo"]]["cells"][
        picture_name(first["photo"], first["blur"], first["cam"])
    ]
    picked = [str(cell) in first["cells"].split() for cell in range(25)]
    assert first["selection_similarity"] == pytest.approx(np.corrcoef(picked, heat)[0, 1])


def test_those_who_mislabel_sharp_photos_are_excluded(stimuli, tmp_path):
    store = Store.for_setup(
        tmp_path, Stimuli.read(stimuli).setup("helpfulness", [], 0, 0) | {"simulated": True}
    )
    for place, own in enumerate((51, 50)):  # A tie is not the most points.
        store.enrol(str(own), "")
        for number, page in enumerate(flow.pages(store.setup, place)):
            answer = made_up(page, 0, 0, np.random.default_rng(0))
            if page.kind == "before":
                answer["points"] = {page.facts["label"]: own, flow.OTHER: 100 - own}
            store.answer(str(own), number, page, answer, 1)
    people, ratings = tidy.tables(store)
    assert people["status"].tolist() == ["included", "mislabelled sharp photos"]
    assert set(ratings["confidence"].dropna()) == {0.5, 0.51} and set(ratings["seconds"]) == {2}


@pytest.mark.slow
def test_stimuli_come_from_a_finished_study(cli, refusal, study, photos, tmp_path):
    cli(
        "survey",
        "stimuli",
        f"--run={study.folder}",
        f"--out={tmp_path}/s",
        "--test_photos=30",
        "--per_class=2",
    )
    stimuli = Stimuli.read(tmp_path / "s")
    listed = [number for numbers in stimuli.shortlist.values() for number in numbers]
    assert len(listed) == 10 and len(stimuli.pictures([*listed, *stimuli.practice])) == 15 * 12
    for number in listed:
        cells, (biased, debiased) = stimuli.photos[number]["cells"], stimuli.photos[number]["pcc"]
        assert cells[picture_name(number, 32, "unbiased")] == cells[picture_name(number, 0, "biased")]
        assert ("between" in json.dumps(stimuli.photos[number]["faults"])) == (debiased <= biased)
    assert "is not the data" in refusal(
        "survey", "stimuli", f"--run={study.folder}", f"--data={photos}", f"--out={tmp_path}/t"
    )
