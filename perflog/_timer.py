"""The timer, for loggers and for stats."""

from __future__ import annotations

import functools
from collections.abc import Callable
from time import perf_counter
from types import TracebackType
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
        self._starts: list[float] = []

    def __enter__(self) -> Timer:
        self._starts.append(perf_counter())
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        seconds = perf_counter() - self._starts.pop()
        # A generator that its caller stops reading has not failed.
        failed = kind is not None and kind is not GeneratorExit
        self._record(
            seconds, {**self.params, "error": type(error).__name__} if failed else self.params
        )

    async def __aenter__(self) -> Timer:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.__exit__(kind, error, trace)

    def __call__(self, function: F) -> F:
        import inspect  # Slow to import, and only a decorator needs it.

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
