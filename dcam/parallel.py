"""Loading ahead of the consumer, in bounded memory."""

import collections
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
