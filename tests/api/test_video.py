import itertools

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import dcam
from dcam.api.clips import SteadyAnswer
from dcam.data.sources import open_data
from dcam.data.video import frames
from tests.support import read_csv

COLOURS = {"blue": 2, "green": 1, "red": 0}


def picture(colour, number=0):
    """A square of that colour in the top left corner, as in `photos`."""
    pixels = np.random.default_rng(number).integers(80, 100, (48, 64, 3), np.uint8)
    pixels[2:22, 2:22, COLOURS[colour]] = 255
    return pixels


def clip(path, pictures, turned=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".gif", ".tif"):
        first, *others = map(Image.fromarray, pictures)
        first.save(path, save_all=True, append_images=others, duration=100)
        return path
    codec = {".webm": "libvpx", ".avi": "mpeg4"}.get(path.suffix, "libx264")
    with av.open(path, "w", options={"movflags": "+faststart"} if codec == "libx264" else {}) as container:
        stream = container.add_stream(codec, rate=10)
        stream.height, stream.width = np.rot90(pictures[0], -turned).shape[:2]
        if turned:
            stream.set_display_rotation(90 * turned)
        for pixels in pictures:
            stored = np.ascontiguousarray(np.rot90(pixels, -turned))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(stored, "rgb24")))
        container.mux(stream.encode())
    return path


def by_opencv(path):
    capture = cv2.VideoCapture(str(path))
    return [pixels[..., ::-1] for _, pixels in itertools.takewhile(lambda x: x[0], iter(capture.read, None))]


@pytest.fixture(scope="module")
def explain(cli, teacher):
    def run(out, *words):
        printed = cli("explain", f"--model={teacher}", "--classes=blue,green,red", f"--out={out}", *words)
        return read_csv(out / "explanations.csv"), printed

    return run


def test_each_kind_of_clip_gets_a_row_for_each_frame_and_a_video(explain, photos, tmp_path):
    colours, names = ["red"] * 3 + ["blue"] * 2, ["a.avi", "b.gif", "c.MOV", "d.mp4", "e.tif", "f.webm"]
    for name in names:
        clip(tmp_path / "in" / name.lower(), list(map(picture, colours, range(5)))).rename(
            tmp_path / "in" / name
        )
    (tmp_path / "in/g.mp4").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nd.mp4\n#EXT-X-ENDLIST\n"
    )
    rows, printed = explain(out := tmp_path / "out", tmp_path / "in", photos / "green/00.png")
    assert "g.mp4: is no MP4" in printed.err and "Explained 7 of 8 files" in printed.out
    assert [row["label"] for row in rows] == colours * 6 + ["green"]
    assert [row["frame"] for row in rows] == list("01234") * 6 + [""]
    for number, name in enumerate(names):
        step = 1 if name == "e.tif" else 0.1
        assert [float(row["seconds"]) for row in rows[5 * number :][:5]] == pytest.approx(step * np.arange(5))
        assert len(by_opencv(out / "overlays" / f"{name[0]}.mp4")) == 5
    assert len(np.load(out / "cams.npz")["cams"]) == len(rows)


@pytest.mark.parametrize("turned", [1, 2, -1])
def test_a_phones_clip_is_upright(tmp_path, turned):
    file = clip(tmp_path / "phone.mp4", [picture("red")] * 2, turned)
    for pixels in (next(frames(file)).pixels, by_opencv(file)[0]):
        assert np.abs(pixels - np.float32(picture("red"))).mean() < 8


def test_the_csv_has_each_frames_own_answer_and_the_video_a_steady_one(explain, teacher, tmp_path):
    colours = ["red"] * 4 + ["blue", "red"] * 6 + ["blue"] * 14
    file = clip(tmp_path / "flicker.mp4", list(map(picture, colours, range(30))))
    rows, _ = explain(tmp_path / "out", file, "--opacity=1", "--colour_map=gray")
    shown = [row["explained_label"] for row in rows]
    assert [row["label"] for row in rows] == colours and [x for x, _ in itertools.groupby(shown)] == [
        "red",
        "blue",
    ]
    own = dcam.load(teacher, classes=list(COLOURS)).explain([each.pixels for each in frames(file)], shown)
    np.testing.assert_allclose(
        [float(row["probability"]) for row in rows], own.probabilities.max(1), atol=1e-5
    )
    np.testing.assert_allclose(np.load(tmp_path / "out/cams.npz")["cams"], own.cams, atol=1e-4)
    heat = by_opencv(tmp_path / "out/overlays/flicker.mp4")[-1][-240:]
    assert heat[:110, :110].mean() > 3 * heat[130:, 170:].mean()

    rows, _ = explain(tmp_path / "some", file, "--every=0.7")
    assert [row["frame"] for row in rows] == ["0", "7", "14", "21", "28"]


def test_a_label_stays_for_a_second_whatever_the_frames_say():
    rng, steady = np.random.default_rng(0), SteadyAnswer()
    own = rng.integers(3, size=400).repeat(rng.integers(1, 20, 400))
    shown = [steady.add(answer, number / 30) for number, answer in enumerate(own.tolist())]
    stays = [len(list(run)) for _, run in itertools.groupby(shown)]
    assert len(stays) > 10 and min(stays[:-1]) >= 30


@pytest.mark.parametrize("name", ["cut.mp4", "cut.avi", "cut.webm", "cut.gif"])
def test_a_truncated_clip_gives_the_frames_that_it_has(tmp_path, warned, name):
    noise = np.random.default_rng(0).integers(0, 256, (60, 48, 64, 3), np.uint8)
    file = clip(tmp_path / name, list(noise))
    assert len(list(frames(file))) == 60 and not warned
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    assert 10 < len(list(frames(file))) < 55 and "cut short" in warned[0]


def test_a_clip_is_one_group_and_a_lone_one_several_stretches(tmp_path):
    for number in range(5):
        clip(tmp_path / f"data/red/{number}.mp4", [picture("red", 10 * number + n) for n in range(6)])
    lone = clip(tmp_path / "data/blue/lone.mp4", [picture("blue", n) for n in range(20)])
    Image.fromarray(picture("red", 99)).save(tmp_path / "data/red/live.jpg")
    clip(tmp_path / "data/red/live.mov", [picture("red", 99)] * 3)
    data = open_data(tmp_path / "data")
    train, test = ({data.split(x).stored(n).name for n in range(data.counts[x])} for x in ("train", "test"))
    assert len(train | test) == 30 + 20 + 1
    assert not {x.partition("#")[0] for x in train} & {x.partition("#")[0] for x in test} - {"blue/lone.mp4"}
    held = sorted(int(name.partition("#")[2]) for name in test if "lone" in name)
    assert held and all(n - n % 4 + step in held for n in held for step in range(4))
    assert open_data(lone).counts == {"train": 16, "test": 4}


@pytest.mark.slow
def test_check_takes_a_video_and_a_browser_plays_the_overlay(browser, cli, trained, photos, tmp_path):
    file = clip(tmp_path / "night.mp4", [picture("red", n) // 12 for n in range(12)])
    printed = cli("check", f"--model={trained}", f"--data={photos}", f"--out={tmp_path}/checked", file)
    assert "12 of 12 photos are not clean" in printed.out
    assert read_csv(tmp_path / "checked/camera.csv")[11]["file"].endswith("night.mp4#11")
    cli("explain", f"--model={trained}", f"--out={tmp_path}/out", file)
    assert all(row["warning"] for row in read_csv(tmp_path / "out/explanations.csv"))
    (tab := browser.new_page()).goto((tmp_path / "out/overlays/night.mp4").as_uri())
    tab.locator("video").evaluate("video => { video.muted = true; return video.play(); }")
    tab.wait_for_function("document.querySelector('video').currentTime > 0.2")
    assert tab.locator("video").evaluate("video => video.videoWidth") == 320
