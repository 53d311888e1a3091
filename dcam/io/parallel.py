"""Loading ahead of the consumer and writing behind it, in bounded memory."""

import collections
import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Iterator[Result]:
    """`map` in threads and in order, with at most `ahead` results waiting (`Executor.map` has no bound)."""
    with ThreadPoolExecutor(min(ahead, os.cpu_count() or 1)) as pool:
        waiting: collections.deque[Future[Result]] = collections.deque()
        try:
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > ahead:
                    yield waiting.popleft().result()
            while waiting:
                if len(waiting) == 1:
                    # A consumer may never ask again. Joining in a finaliser would swallow a Ctrl-C.
                    pool.shutdown()
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def behind() -> Iterator[Callable[..., None]]:
    """Yields `start(function, *arguments)`, which runs one call at a time in another thread.

    The next `start`, or the end of the block, waits for that call and raises what it raised.
    """
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: None)

        def start(function: Callable[..., None], *arguments: object) -> None:
            nonlocal running
            running.result()
            running = pool.submit(function, *arguments)

        try:
            yield start
        finally:
            running.result()
