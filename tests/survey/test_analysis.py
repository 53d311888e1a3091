import itertools
import json
import types

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as smf
from dcam.experiments.survey import flow, mixed_models, tidy
from dcam.experiments.survey.nested_fit import NestedFit
from dcam.experiments.survey.simulate import made_up
from dcam.experiments.survey.stimulus_set import CAMS, LEVELS, Stimuli, picture_name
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
            assert (float(row["p"]) < 1e-4) == bool(planted)
    assert "SIMULATED" in result.out and "SIMULATED" in (tmp_path / "b" / "report.html").read_text()
    tables = list((tmp_path / "b").glob("*.csv"))
    assert len(tables) == 6 and all(row["simulated"] == "True" for file in tables for row in read_csv(file))


@pytest.mark.parametrize(("effect", "word", "colour"), [(2, "better", "yes"), (-2, "worse", "no")])
def test_the_report_says_which_way_and_how_far(cli, stimuli, tmp_path, effect, word, colour):
    simulate(cli, stimuli, tmp_path / "a", "truthfulness", effect, 12)
    cli("survey", "analyse", f"--answers={tmp_path}/a", f"--out={tmp_path}/b")
    page, model = (tmp_path / "b/report.html").read_text(), read_csv(tmp_path / "b/models.csv")[1]
    assert (
        float(model["value"]) == pytest.approx(effect, abs=0.6)
        and 0 < float(model["r2_fixed"]) < float(model["r2"]) < 1
    )
    assert f"heatmaps are {word} in 1 of the 2 measures" in page and f"R² {float(model['r2']):.2f})" in page
    size = abs(float(model["value"]))
    assert f'<li class="{colour}">Truthfulness rating (1 to 10): on blurred photos, {size:.2f} ' in page
    assert ("verdict yes" in page, "verdict no" in page) == (effect > 0, effect < 0)


def without_effect(setup, seed, participants):
    """The tables of `simulate --effect=0`, without its file."""
    setup, rng, answers = setup | {"seed": seed, "simulated": True}, np.random.default_rng(seed), []
    for place in range(participants):
        lean = rng.normal(0, 0.7)
        for page in flow.pages(setup, place):
            answer, seconds = made_up(page, 0, lean, rng), rng.lognormal(3, 0.5)
            answers.append(vars(page) | {"participant": place, "answer": answer, "seconds": seconds})
    people = [{"id": place, "code": "", "place": place} for place in range(participants)]
    return tidy.tables(types.SimpleNamespace(setup=setup, version=2, everything=lambda: (people, answers)))[1]


def with_real_likenesses(setup):
    """As in real stimuli: the sharp photo's maps are nearly one, and they part as the blur grows."""
    rng, cells = np.random.default_rng(0), {}
    for photo in (*setup["chosen"], *setup["practice"]):
        clean, fragility = rng.normal(size=25), rng.uniform(0.2, 3)
        for level, (cam, drift) in itertools.product(LEVELS, zip(CAMS, (0, 1, 0.3), strict=True)):
            away = fragility * drift * level / 32 + 0.05 * (cam == "debiased")
            cells[picture_name(photo, level, cam)] = (clean + away * rng.normal(size=25)).tolist()
    return setup | {"cells": cells}


def null_p_values(stimuli, study, runs, participants=32):
    setup, tables = with_real_likenesses(Stimuli.read(stimuli).setup(study, [], 0, 0)), []
    for seed in range(runs):
        ratings = without_effect(setup, seed, participants)
        for fit in (mixed_models.fit(ratings, measure) for measure in tidy.MEASURES[study]):
            tables += [fit.effects, fit.contrasts.assign(effect=lambda t: t["contrast"] + " at " + t["blur"])]
    return pd.concat(tables).groupby(["measure", "effect"])["p"]


@pytest.mark.slow
@pytest.mark.parametrize("study", flow.STUDIES)
@pytest.mark.exhaustive
def test_every_term_keeps_its_false_positive_rate(stimuli, study):
    by_term = null_p_values(stimuli, study, runs := 40)
    # At a true rate of 5 %, one term in ten thousand would pass this.
    assert by_term.agg(lambda p: (p < 0.05).sum()).max() <= scipy.stats.binom.ppf(0.9999, runs, 0.05)
    assert 0.025 < by_term.agg(lambda p: (p < 0.05).mean()).mean() < 0.065
    assert by_term.agg(lambda p: (p < 0.001).mean()).mean() < 0.003


def test_the_fit_is_statsmodels_and_the_similarity_numpys(cli, stimuli, tmp_path):
    ratings = simulate(cli, stimuli, tmp_path, "truthfulness", 1, 12)
    with pytest.raises(mixed_models.NoModelError, match="too few answers"):
        mixed_models.fit(ratings[ratings["trial"] == 1], "truthfulness")
    rows = ratings.drop(index=[0, 7, 8])  # Unequal groups.
    people, trials = (
        rows.groupby(keys).ngroup().to_numpy() for keys in ("participant", ["participant", "trial"])
    )
    rows = rows.assign(
        y=rows["truthfulness"].astype(float) + np.random.default_rng(0).normal(size=120)[trials]
    )
    model = smf.mixedlm("y ~ C(blur) * cam", rows, "1", {"trial": "0 + C(trial)"}, groups="participant")
    theirs, ours = model.fit(), NestedFit(model.exog, model.endog, people, trials)
    np.testing.assert_allclose(ours.coefficients, theirs.fe_params, atol=1e-3)
    np.testing.assert_allclose(
        ours.variances, [theirs.cov_re.iloc[0, 0], *theirs.vcomp, theirs.scale], atol=5e-3
    )
    errors = [ours.test(row[None]).error for row in np.eye(9)]
    assert np.mean(errors / theirs.bse_fe) == pytest.approx(1, abs=0.15)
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
    screening = (tmp_path / "s/shortlist.html").read_text().partition('id="screening"')[2]
    for page in flow.opening(stimuli.setup("helpfulness", [], 0, 0))[1:]:
        assert f'src="{page.pictures[0][0]}"' in screening
    assert "is not the data" in refusal(
        "survey", "stimuli", f"--run={study.folder}", f"--data={photos}", f"--out={tmp_path}/t"
    )
