import os
import stat

import pytest

import dcam
from dcam.data.sources import open_data
from dcam.io import cache_folder


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DCAM_CACHE_DIR", str(tmp_path))


def entry(letter):
    made = cache_folder.Entry("features", letter * 32)
    made.path.mkdir(exist_ok=True)
    (made.path / "00000.rows").write_bytes(bytes(1000))
    return made


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_least_recently_used_goes_first_unless_it_is_in_use(cli, tmp_path, monkeypatch):
    def left():
        return "".join(sorted(path.name[0] for path in tmp_path.glob("features/[!.]*")))

    oldest = entry("a")
    for seconds, letter in enumerate("bcd", 1):
        os.utime(entry(letter).path.with_name(f".use-{letter * 32}"), (seconds, seconds))
    os.utime(oldest.path.with_name(f".use-{'a' * 32}"), (0, 0))
    entry("b")
    monkeypatch.setenv("DCAM_CACHE_GB", "0.0000035")
    cache_folder.make_room()
    assert left() == "abd"
    assert "but for 1 in use" in cli("cache", "--clear=features").out and left() == "a"
    monkeypatch.setenv("DCAM_CACHE_GB", "lots")
    with pytest.raises(dcam.DcamError, match="DCAM_CACHE_GB must be a number"):
        cache_folder.make_room()


@pytest.mark.parametrize("is_shared", [False, True])
def test_only_its_owner_can_read_it(photos, tmp_path, is_shared):
    (earlier := tmp_path / "datasets" / ("0" * 24)).mkdir(0o755, parents=True)
    if is_shared:
        (tmp_path / "datasets/mine.txt").write_text("not dcam's")
    assert mode(open_data(photos).folder) == 0o700
    assert (mode(earlier), mode(earlier.parent)) == ((0o700, 0o755) if is_shared else (0o755, 0o700))
