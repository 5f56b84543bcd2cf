"""`PUT /v1/perflogs/FILENAME`.

A body goes to a file as it comes, so a slow or hostile host holds no thread and little memory. Only
a whole body goes on to the archive, one at a time for each host.
"""

from __future__ import annotations

import asyncio
import contextlib
import io
import logging
import re
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from functools import partial
from typing import BinaryIO
from weakref import WeakValueDictionary

from aiohttp import HttpVersion11, web

from perflog.internal.protocol import MODIFIED_HEADER, OFFSET_HEADER, TIMEZONE_HEADER
from perfstore.archive import (
    MAX_UPLOAD,
    Conflict,
    Origin,
    Receipt,
    TooLarge,
    TooMuchJunk,
    Unreadable,
)
from perfstore.http import access
from perfstore.http.errors import Refusal
from perfstore.http.keys import COUNTERS, SETTINGS, SPACE, STORE
from perfstore.http.limits import Allowance
from perfstore.rollups import MAX_SERIES

log = logging.getLogger(__name__)

_MAX_FILENAME = 255
#: A body up to this size stays in memory.
_MAX_SMALL_BODY = 32 * 2**10
_TOO_LARGE = f"the body is over {MAX_UPLOAD >> 20} MiB; send the file in smaller segments"
_CROWDED = (
    f"this host has over {MAX_SERIES:,} series, so pages and findings leave some out;"
    " keep ids out of metric names"
)


class UploadRoute:
    """The uploads in flight."""

    def __init__(self, app: web.Application) -> None:
        self._store, self._counters, self._limits = app[STORE], app[COUNTERS], app[SETTINGS].limits
        self._quota = Allowance(self._limits.daily_quota, 86400)
        self._cpu = Allowance(self._limits.daily_cpu, 86400)
        self._space = app[SPACE]
        self._open_files = 0
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._tasks: set[asyncio.Task[object]] = set()
        self._stopping = False
        # Uploads have their own threads, so that they and slow queries never wait for each other.
        self._spooling = ThreadPoolExecutor(2, "spool")
        self._small = ThreadPoolExecutor(4, "small-upload")
        self._large = ThreadPoolExecutor(2, "large-upload")

    async def finish(self) -> None:
        """Take no more uploads, and wait until those in flight have their answers."""
        self._stopping = True
        if self._tasks:
            log.info("waiting for %d uploads in flight", len(self._tasks))
            await asyncio.wait(self._tasks, timeout=self._limits.shutdown_time)

    async def close(self, app: web.Application) -> None:
        for threads in (self._spooling, self._small, self._large):
            await asyncio.to_thread(threads.shutdown, cancel_futures=True)

    async def handle(self, request: web.Request) -> web.Response:
        host = access.require_host(request)
        origin, offset = _origin(request, host), _offset(request)
        self._admit(request, host)
        with self._body_file(request) as body:
            size = await self._receive(request, host, body)
            async with self._turns.setdefault(host.name, asyncio.Lock()):
                access.require_host(request)  # The certificate may have been revoked meanwhile.
                self._check_quota(host)
                receipt = await self._accept(origin, body, size, offset)
        self._count_and_log(request, origin, receipt)
        fields = receipt.as_dict()
        if self._store.condition(host.names).crowded:
            fields["notice"] = _CROWDED
        return web.json_response(fields, status=200 if receipt.duplicate else 201)

    def _admit(self, request: web.Request, host: access.Uploader) -> None:
        if self._stopping:
            raise Refusal(503, "the store is shutting down", retry_after=10)
        if (request.content_length or 0) > MAX_UPLOAD:
            raise Refusal(413, _TOO_LARGE)
        self._check_quota(host)
        self._space.check(host.name, request.content_length or 0)
        if task := asyncio.current_task():  # The task ends once the answer is sent.
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def _check_quota(self, host: access.Uploader) -> None:
        if wait := self._quota.wait(host.name):
            cause = f"{host.name} is over its daily quota of {self._limits.daily_quota} bytes"
            raise Refusal(429, cause, retry_after=wait)
        if wait := self._cpu.wait(host.name):
            cause = f"{host.name} is over its daily quota of the store's CPU time"
            raise Refusal(429, cause, retry_after=wait)

    @contextlib.contextmanager
    def _body_file(self, request: web.Request) -> Iterator[BinaryIO]:
        if request.content_length is not None and request.content_length <= _MAX_SMALL_BODY:
            yield io.BytesIO()
            return
        if self._open_files >= self._limits.uploads:
            raise Refusal(503, "the store is busy with other uploads", retry_after=30)
        body = self._store.uploads.scratch()
        self._open_files += 1
        try:
            yield body
        finally:
            self._open_files -= 1
            with contextlib.suppress(OSError):  # On a full disk, closing fails to flush again.
                body.close()

    async def _receive(self, request: web.Request, host: access.Uploader, body: BinaryIO) -> int:
        if request.headers.get("Expect") and request.version >= HttpVersion11:
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0  # Tells aiohttp that no response has begun.
        loop, size = asyncio.get_running_loop(), 0

        def spool(chunk: bytes) -> None:
            # Many bodies may be coming at once, and some without a length.
            self._space.check(host.name, len(chunk))
            body.write(chunk)

        try:
            async for chunk in self._chunks(request):
                size += len(chunk)
                if size > MAX_UPLOAD:
                    raise Refusal(413, _TOO_LARGE)
                if isinstance(body, io.BytesIO):
                    body.write(chunk)
                else:
                    await loop.run_in_executor(self._spooling, spool, chunk)
        except Exception:
            self._quota.use(host.name, size)
            raise
        return size

    async def _chunks(self, request: web.Request) -> AsyncIterator[bytes]:
        now = asyncio.get_running_loop().time
        deadline = now() + self._limits.body_time
        while not request.content.at_eof():
            try:
                async with asyncio.timeout_at(min(deadline, now() + self._limits.body_silence)):
                    chunk = await request.content.readany()
            except TimeoutError:
                raise Refusal(408, "the body came too slowly") from None
            yield chunk

    async def _accept(
        self, origin: Origin, body: BinaryIO, size: int, offset: int | None
    ) -> Receipt:
        threads = self._small if size <= _MAX_SMALL_BODY else self._large
        cpu = free_cpu = 0.0

        # Bytes alone do not bound the work: a few KiB can unpack to millions of bad lines.
        def timed() -> Receipt:
            nonlocal cpu
            began = time.thread_time()
            try:
                check_size = partial(self._space.check, origin.uploader)
                return self._store.accept(origin, body, offset, check_size)
            finally:
                cpu = time.thread_time() - began

        try:
            receipt = await asyncio.get_running_loop().run_in_executor(threads, timed)
            size = max(size, receipt.size)
            if not receipt.duplicate:
                self._space.charge(origin.uploader, receipt.size)
            if receipt.records > receipt.rejected:  # Junk is charged in full, however it is cut.
                free_cpu = self._limits.free_cpu
        except Conflict as conflict:
            raise Refusal(409, **conflict.as_dict()) from None
        except TooMuchJunk as error:
            raise Refusal(413, str(error)) from None
        except TooLarge as error:
            size = MAX_UPLOAD  # The quota is charged for what was unpacked.
            raise Refusal(413, str(error)) from None
        except Unreadable as error:
            raise Refusal(400, str(error)) from None
        finally:
            self._quota.use(origin.uploader, size)
            self._cpu.use(origin.uploader, max(0, cpu - free_cpu))
        return receipt

    def _count_and_log(self, request: web.Request, origin: Origin, receipt: Receipt) -> None:
        if not receipt.duplicate:
            self._counters.update(
                uploads=1,
                upload_bytes=receipt.size,
                records=receipt.records,
                rejected_lines=receipt.rejected,
            )
        log.info(
            "%s %s from %s at %s as %s: %d bytes up to %d, %d records, %d rejected",
            "already had" if receipt.duplicate else "stored",
            request.rel_url.raw_name,  # Still encoded, so it cannot pose as the rest of the line.
            *(origin.subject, request.remote, origin.uploader),
            *(receipt.size, receipt.end, receipt.records, receipt.rejected),
        )


UPLOADS = web.AppKey("uploads", UploadRoute)


def add_routes(app: web.Application) -> None:
    uploads = app[UPLOADS] = UploadRoute(app)
    app.router.add_put(
        "/v1/perflogs/{filename:[^/]*}", uploads.handle, expect_handler=_defer_continue
    )
    app.on_cleanup.append(uploads.close)


async def _defer_continue(request: web.Request) -> None:
    """Say "100 Continue" only once the upload is admitted, so that curl sends no refused body."""


def _origin(request: web.Request, host: access.Uploader) -> Origin:
    filename = request.match_info["filename"]
    if not (0 < len(filename) <= _MAX_FILENAME and filename.isprintable()) or "/" in filename:
        rule = f"1 to {_MAX_FILENAME} printable characters with no slash"
        raise Refusal(400, f"the URL must end in the file's name: {rule}")
    zone = _header(request, TIMEZONE_HEADER) or "UTC"
    modified = _modified(_header(request, MODIFIED_HEADER))
    return Origin(host.name, host.names, host.subject, host.issuer, filename, zone, modified)


def _offset(request: web.Request) -> int | None:
    text = _header(request, OFFSET_HEADER)
    if text is not None and not re.fullmatch(r"[0-9]{1,18}", text):
        raise Refusal(400, f"{OFFSET_HEADER} must be a number of bytes")
    return None if text is None else int(text)


def _modified(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            return datetime.fromtimestamp(float(text), timezone.utc)
        time = datetime.fromisoformat(text) if text[:4].isdigit() else parsedate_to_datetime(text)
        return time.replace(tzinfo=time.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (OSError, OverflowError, ValueError):
        forms = "in Unix seconds, in ISO 8601 or as an HTTP date"
        raise Refusal(400, f"{MODIFIED_HEADER} must be a time, {forms}") from None


def _header(request: web.Request, name: str) -> str | None:
    values = request.headers.getall(name, [])
    if len(values) > 1:
        raise Refusal(400, f"{name} is given twice")
    return values[0].strip() if values else None
