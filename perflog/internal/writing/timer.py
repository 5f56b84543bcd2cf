"""The timer, for loggers and for stats."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class Timer:
    """Times a `with` block or, as a decorator, each call of a function, `async` or not.

    A block that raises is recorded too, with the exception's class as the parameter `error`.
    """

    __slots__ = ("_record", "_starts", "params")

    def __init__(
        self, record: Callable[[float, dict[str, object]], object], params: dict[str, object]
    ) -> None:
        #: The record's parameters. The block may add what it learns.
        self.params = params
        self._record = record
        #: The frame's id and start time of each open block. Threads and tasks may share a timer.
        self._starts: dict[tuple[int, float], None] = {}

    def __enter__(self) -> Timer:
        self._starts[id(sys._getframe(1)), perf_counter()] = None
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._end(perf_counter(), id(sys._getframe(1)), kind)

    async def __aenter__(self) -> Timer:
        self._starts[id(sys._getframe(1)), perf_counter()] = None
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._end(perf_counter(), id(sys._getframe(1)), kind)

    def _end(self, now: float, frame: int, kind: type[BaseException] | None) -> None:
        starts = [*self._starts][::-1]
        if not starts:
            return
        start = starts[0]  # An `ExitStack` leaves a block from another frame than it entered it.
        if len(starts) > 1:
            start = next((each for each in starts if each[0] == frame), start)
        self._starts.pop(start, None)
        params = self.params
        # A generator that its caller stops reading has not failed.
        if kind is not None and kind is not GeneratorExit:
            params = {**params, "error": kind.__name__}
        self._record(now - start[1], params)

    def __call__(self, function: F) -> F:
        import inspect  # Slow to import, and only a decorator needs it.

        if isinstance(function, (classmethod, staticmethod)):
            return cast(F, type(function)(self(function.__func__)))

        def timed(*args: Any, **kwargs: Any) -> Any:
            with Timer(self._record, self.params):
                return function(*args, **kwargs)

        async def timed_coroutine(*args: Any, **kwargs: Any) -> Any:
            with Timer(self._record, self.params):
                return await function(*args, **kwargs)

        def timed_generator(*args: Any, **kwargs: Any) -> Any:
            with Timer(self._record, self.params):
                return (yield from function(*args, **kwargs))

        async def timed_async_generator(*args: Any, **kwargs: Any) -> Any:
            with Timer(self._record, self.params):
                generator = function(*args, **kwargs)
                step = generator.asend(None)
                while True:  # What `yield from` does.
                    try:
                        item = await step
                    except StopAsyncIteration:
                        return
                    try:
                        step = generator.asend((yield item))
                    except GeneratorExit:
                        await generator.aclose()
                        raise
                    except BaseException as error:
                        step = generator.athrow(error)

        # Merely calling one of the last three kinds does none of its work.
        wrapper = timed
        if inspect.iscoroutinefunction(function):
            wrapper = timed_coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = timed_generator
        elif inspect.isasyncgenfunction(function):
            wrapper = timed_async_generator
        return cast(F, functools.wraps(function)(wrapper))
