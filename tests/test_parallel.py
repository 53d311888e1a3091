import threading

from dcam.parallel import map_ahead


def test_no_thread_is_left_to_join_once_the_last_result_is_out():
    results = map_ahead(lambda number: (number, threading.current_thread()), range(5), 2)
    numbers, threads = zip(*(next(results) for _ in range(5)), strict=True)
    assert numbers == (0, 1, 2, 3, 4) and not any(thread.is_alive() for thread in threads)
