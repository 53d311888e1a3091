import collections
import concurrent.futures
import re
import threading
import time
import types

import numpy as np
import pytest
import requests
from dcam.experiments.survey import flow, tidy
from dcam.experiments.survey.app import create_app
from dcam.experiments.survey.simulate import made_up
from dcam.experiments.survey.stimulus_set import CAMS, Stimuli, picture_name
from dcam.experiments.survey.store import Store

import dcam
from tests.support import read_csv


def as_form(page, number, answer):
    form = {"page": str(number)}
    for question in page.questions:
        value = answer[question.name]
        value = question.options.index(value) if question.kind == "choice" else value
        form[question.name] = list(value.values()) if question.kind == "points" else value
    return form


def survey(stimuli, folder, study="helpfulness", misses=0, codes=(None,)):
    shown = Stimuli.read(stimuli)
    store = Store.for_setup(
        folder, shown.setup(study, ["13"], 0, misses) | {"consent": "Yes?", "simulated": False}
    )
    pictures = shown.pictures([*store.setup["chosen"], *shown.practice])
    app, rng = create_app(store, pictures, *codes), np.random.default_rng(0)

    def join(name):
        client = app.test_client()
        client.get(f"/?PROLIFIC_PID={name}&STUDY_ID=1")
        client.post(f"/?id={name}", data={"consent": "yes"}, follow_redirects=True)
        return client

    def page(name):
        person = store.participant(name)
        return flow.pages(store.setup, person["place"])[person["page"]], person["page"]

    def form(name, **changes):
        return as_form(*page(name), made_up(page(name)[0], 0, 0, rng)) | changes

    def send(client, name, **changes):
        return client.post(f"/?id={name}", data=form(name, **changes), follow_redirects=True)

    return types.SimpleNamespace(**locals())


@pytest.mark.parametrize("study", flow.STUDIES)
def test_nothing_reveals_a_cam_type_and_only_the_present_pictures_can_be_had(stimuli, tmp_path, study):
    s = survey(stimuli, tmp_path, study)
    client, response, blurred_pages = s.join("a"), None, 0
    for _ in flow.pages(s.store.setup, 0):
        (page, number), response = s.page("a"), client.get("/?id=a")
        assert "biased" not in response.text.lower() and "<b>" not in response.text
        got = [client.get(address) for address in re.findall('<img src="(.*?)"', response.text)]
        assert [each.data for each in got] == [s.pictures[name] for name, _ in page.pictures]
        assert not any(
            {"ETag", "Last-Modified", "Content-Disposition"} & set(each.headers.keys()) for each in got
        )
        for address in (f"{number + 1}/0", f"{number + 1}/2", f"{number}/{len(got)}"):
            assert client.get(f"/picture/{address}?id=a").status_code == 404
        if page.kind == "before" and page.facts["blur"]:
            blurred_pages += 1
            assert s.pictures[picture_name(page.facts["photo"], 0)] not in [each.data for each in got]
        response = s.send(client, "a")
    code = s.store.participant("a")["code"]
    assert bool(blurred_pages) == (study == "helpfulness")
    assert code and code in response.text and 13 in s.store.setup["chosen"]


def test_an_id_belongs_to_one_browser_and_results_are_not_served(stimuli, tmp_path):
    s = survey(stimuli, tmp_path)
    s.app.test_client().get("/?id=a")
    s.app.test_client().post("/?id=a", data={"consent": "no"})
    assert s.store.everything() == ([], [])
    s.join("a")
    for other in (s.join("b"), s.app.test_client()):
        tries = (other.get("/?id=a"), other.get("/picture/0/0?id=a"), s.send(other, "a"))
        assert [each.status_code for each in tries] == [403] * 3
    assert not s.store.everything()[1] and other.get("/").status_code == 400
    assert {rule.endpoint for rule in s.app.url_map.iter_rules()} == {"show", "answer", "picture", "static"}


def test_bad_answers_are_sent_back_and_repeats_are_passed_over(cli, stimuli, tmp_path):
    s = survey(stimuli, tmp_path)
    client, text = s.join("a"), '=HYPERLINK("x")</textarea><script>'
    while s.page("a")[0].kind != "before":
        s.send(client, "a")
    stored = len(s.store.everything()[1])
    for change in (
        {"points": [10] * 11},
        {"points": [150, -50] + [0] * 9},
        {"points": [100]},
        {"truthfulness": 11},
        {"helpfulness": [1, 2]},
        {"reason": " "},
        {"reason": "x" * 2001},
    ):
        response = s.send(client, "a", **{"reason": text} | change)
        assert response.status_code == 400 and "</textarea><script>" not in response.text
    assert len(s.store.everything()[1]) == stored
    for form in (s.form("a", reason=text), s.form("a", reason="again")):
        client.post("/?id=a", data=form, follow_redirects=True)
    assert [page["answer"]["reason"] for page in s.store.everything()[1][stored:]] == [text]
    result = cli("survey", "analyse", f"--answers={tmp_path}", f"--out={tmp_path}/out")
    assert read_csv(tmp_path / "out" / "answers.csv")[0]["reason"] == "'" + text
    assert "1 unfinished" in result.out and "too few answers" in result.out


@pytest.mark.parametrize("misses", [0, 1])
def test_the_screening_allows_as_many_misses_as_set(stimuli, tmp_path, misses):
    s = survey(stimuli, tmp_path, misses=misses)
    client = s.join("a")
    for _ in range(4):
        s.send(client, "a")
    response = s.send(client, "a", answer=sorted(set(range(25)) - set(s.page("a")[0].facts["right"])))
    assert ("ends here" in response.text, s.store.participant("a")["place"]) == (
        (False, 0) if misses else (True, None)
    )
    assert "completion code" not in response.text


def test_the_exports_hold_every_answer_and_only_codes_that_were_shown(cli, stimuli, tmp_path):
    s = survey(stimuli, tmp_path, codes=("DONE", "OUT"))
    done, out, _ = map(s.join, ("done", "out", "left"))
    for _ in flow.pages(s.store.setup, 0):
        last = s.send(
            done, "done", **{"points": [3, 7, *[10] * 9]} if s.page("done")[0].kind == "before" else {}
        )
    assert "DONE" in last.text and "If you get any of them wrong" in out.get("/?id=out").text
    s.send(out, "out")
    wrong = (s.form("out")["answer"] + 1) % 10
    for change in ({"answer": wrong}, {}, {}, {}):
        last = s.send(out, "out", **change)
    assert "OUT" in last.text and "DONE" not in last.text
    cli("survey", "analyse", f"--answers={tmp_path}", f"--out={tmp_path}/x")
    assert [row["code"] for row in read_csv(tmp_path / "x/participants.csv")] == ["DONE", "OUT", ""]
    first = read_csv(tmp_path / "x/answers.csv")[0]
    assert [first[f"points_{name}"] for name in ("<b>thing 0", "<b>thing 1", flow.OTHER)] == ["3", "7", "10"]
    failed = [row for row in read_csv(tmp_path / "x/screening.csv") if row["participant"] == "out"]
    assert [row["is_right"] for row in failed] == ["False", "True", "True", "True"]
    assert (failed[0]["answer"], failed[0]["photo"]) == (f"<b>thing {wrong}", "21")


def test_a_selection_without_its_ratings_is_exported(stimuli, tmp_path):
    s = survey(stimuli, tmp_path, "truthfulness")
    client = s.join("a")
    while s.page("a")[0].kind != "selection":
        s.send(client, "a")
    assert "How representative is heatmap A" in s.send(client, "a", cells=[3, 4]).text
    ratings = tidy.tables(s.store)[1]
    assert ratings["cells"].tolist() == ["3 4"] * 3 and ratings["truthfulness"].isna().all()


def test_a_survey_keeps_the_wording_that_it_began_with(stimuli):
    setup = Stimuli.read(stimuli).setup("helpfulness", [], 0, 0)
    released = {name: value for name, value in setup.items() if name != "wording"}
    for each, words in (
        (setup, "helpful for you to label the image"),
        (released, "helps me to check the label"),
    ):
        assert any(words in question.text for page in flow.pages(each, 0) for question in page.questions)


@pytest.mark.parametrize(("sent", "name"), [("a+b@c.org", "a+b@c.org"), ("a%2Bb", "a+b"), ("a%20b", "a b")])
def test_an_id_may_have_a_plus_or_a_space(stimuli, tmp_path, sent, name):
    s = survey(stimuli, tmp_path)
    client = s.app.test_client()
    action = re.search('action="(.*?)"', client.get(f"/?id={sent}").text)[1]
    page = client.post(action, data={"consent": "yes"}, follow_redirects=True).text
    assert s.store.participant(name) and client.get(re.search('<img src="(.*?)"', page)[1]).status_code == 200
    assert "not valid" in client.get("/?PROLIFIC_PID={{%PROLIFIC_PID%}}").text


def test_another_answer_from_a_stale_tab_is_announced(stimuli, tmp_path):
    s = survey(stimuli, tmp_path)
    s.send(client := s.join("a"), "a")
    form = s.form("a")
    replies = [
        client.post("/?id=a", data=each, follow_redirects=True) for each in (form, form, form | {"answer": 9})
    ]
    assert ["answered that page already" in reply.text for reply in replies] == [False, False, True]


def test_the_screening_photos_and_the_labels_can_be_chosen(stimuli):
    shown = Stimuli.read(stimuli).renamed(["<b>thing 2 = fish"])
    pages = flow.opening(
        shown.with_screening(["11", "12", "23", "14"], shown.chosen([])).setup("helpfulness", [], 0, 0)
    )
    assert (pages[2].pictures[0][0], pages[2].facts["right"]) == (picture_name(12, 16), "fish")
    assert "fish" in pages[2].questions[0].options
    for numbers in (["1", "12", "13", "14"], ["12", "12", "13", "14"], ["12"]):
        with pytest.raises(dcam.DcamError, match="four different photos"):
            shown.with_screening(numbers, shown.chosen([]))
    with pytest.raises(dcam.DcamError, match="same name"):
        shown.renamed(["<b>thing 1=fish", "<b>thing 3=fish"])


@pytest.mark.parametrize("photos", [2, 3, 5, 6, 9, 10])
@pytest.mark.parametrize("study", flow.STUDIES)
def test_conditions_are_seeded_and_balanced(study, photos):
    setup, kinds = (
        {"study": study, "seed": 3, "chosen": list(range(photos))},
        3 if study == "truthfulness" else 9,
    )
    conditions, pairs = collections.Counter(), collections.Counter()
    for place in range(90):
        dealt = flow.trials(setup, place)
        assert len({photo for photo, _, _ in dealt}) == (photos if kinds == 3 else min(7, photos))
        assert all(sorted(cams) == sorted(CAMS) or kinds == 9 for _, _, cams in dealt)
        conditions.update((level, *sorted(cams)) for _, level, cams in dealt)
        pairs.update((photo, level, *sorted(cams)) for photo, level, cams in dealt)
        assert np.ptp([*conditions.values(), *[0] * (kinds - len(conditions))]) <= 1
    assert len(pairs) == photos * kinds and np.ptp(list(pairs.values())) <= 1
    assert dealt == flow.trials(setup, 89)
    assert any(flow.trials(setup, place) != flow.trials(setup | {"seed": 4}, place) for place in range(9))


def test_a_survey_is_not_continued_with_another_design(refusal, stimuli, tmp_path):
    survey(stimuli, tmp_path)
    flags = [
        "survey",
        "serve",
        f"--stimuli={stimuli}",
        f"--consent={stimuli}/consent.txt",
        f"--out={tmp_path}",
    ]
    assert "differs in study" in refusal(*flags, "--study=truthfulness")
    assert "not on the shortlist" in refusal(*flags, "--study=helpfulness", "--choose=22")
    assert "two photos" in refusal(*flags, "--study=helpfulness", "--choose=3,13")


def test_a_restart_carries_on_with_the_stored_design_and_codes(cli, stimuli, tmp_path, monkeypatch):
    apps, flags = [], ["survey", "serve", f"--stimuli={stimuli}", f"--out={tmp_path}"]
    server = types.SimpleNamespace(run=lambda: None)
    monkeypatch.setattr("waitress.create_server", lambda app, **_: apps.append(app) or server)
    design = [
        "--study=helpfulness",
        f"--consent={stimuli}/consent.txt",
        "--seed=5",
        "--choose=13",
        "--code=ONE",
    ]
    cli(*flags, *design, "--allowed_misses=1", "--screening=10,11,12,14", "--rename=<b>thing 1=cat")
    store, rng = Store(tmp_path), np.random.default_rng(0)

    def code_of(name):
        store.enrol(name, "secret")
        for number, page in enumerate(flow.pages(store.setup, 0)):
            store.answer(name, number, page, made_up(page, 0, 0, rng), 1)
        (client := apps[-1].test_client()).set_cookie("survey", "secret")
        return re.search('class="code">(.*?)<', client.get(f"/?id={name}").text)[1]

    cli(*flags)
    assert Store(tmp_path).setup == store.setup and code_of("a") == "ONE"
    cli(*flags, "--code=TWO")
    assert (code_of("a"), code_of("b")) == ("ONE", "TWO")


@pytest.mark.slow
@pytest.mark.exhaustive
def test_fifty_at_once_lose_no_acknowledged_answer_to_a_kill(serving, tmp_path):
    acknowledged, midway, deadline = {}, threading.Event(), time.monotonic() + 200

    def take_part(name):
        rng, session, address = np.random.default_rng(int(name)), requests.Session(), f"{url}/?id={name}"
        session.trust_env = False
        while time.monotonic() < deadline:
            try:
                text = session.get(address).text
                if "completion code" in text:
                    return True
                if not (found := re.search(r'name="page" value="(\d+)"', text)):
                    session.post(address, {"consent": "yes"}, allow_redirects=False)
                    continue
                number = int(found[1])
                page = flow.pages(store.setup, store.participant(name)["place"])[number]
                answer = made_up(page, 0, 0, rng)
                assert (
                    session.post(address, as_form(page, number, answer), allow_redirects=False).status_code
                    == 303
                )
                assert acknowledged.setdefault((name, number), answer) is answer
                if len(acknowledged) > 500:
                    midway.set()
            except requests.RequestException:
                time.sleep(0.2)

    with concurrent.futures.ThreadPoolExecutor(50) as pool:
        with serving("helpfulness", tmp_path) as url:
            store = Store(tmp_path)
            finished = pool.map(take_part, map(str, range(50)))
            assert midway.wait(150)
        assert len(acknowledged) < 900
        with serving("helpfulness", tmp_path, url.rpartition(":")[2]):
            assert all(finished)
    people, answers = store.everything()
    stored = {(row["participant"], row["page"]): row["answer"] for row in answers}
    assert len(stored) == 50 * 21 and all(stored[key] == answer for key, answer in acknowledged.items())
    assert sorted(person["place"] for person in people) == list(range(50))
