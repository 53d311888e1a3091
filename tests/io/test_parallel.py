import threading

import pytest

from dcam.io.parallel import behind, map_ahead


def test_no_thread_is_left_to_join_once_the_last_result_is_out():
    results = map_ahead(lambda number: (number, threading.current_thread()), range(5), 2)
    numbers, threads = zip(*(next(results) for _ in range(5)), strict=True)
    assert numbers == (0, 1, 2, 3, 4) and not any(thread.is_alive() for thread in threads)


def test_calls_behind_overlap_the_caller_and_keep_their_order():
    done, go = [], threading.Event()
    with behind() as start:
        start(lambda: done.append(go.wait(30)))
        go.set()
        for number in range(20):
            start(done.append, number)
    assert done == [True, *range(20)]


@pytest.mark.parametrize("further", [0, 1])
def test_a_failure_behind_is_raised_and_ends_the_writing(tmp_path, further):
    with pytest.raises(FileNotFoundError), behind() as start:
        start((tmp_path / "gone/file").touch)
        for _ in range(further):
            start((tmp_path / "next").touch)
    assert not (tmp_path / "next").exists()
