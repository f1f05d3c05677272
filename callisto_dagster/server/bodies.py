"""Request bodies, refused as soon as they pass the size limit, before or after decompression."""

import zlib
from typing import TypeVar

import msgspec
from connectrpc.compression.gzip import GzipCompression
from connectrpc.errors import ConnectError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

MAX_BODY_BYTES = 64_000_000

Body = TypeVar("Body")


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "Send the body as it is, or with `Content-Encoding: gzip`.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        if size > limit:
            raise _too_large(limit)
    if encoding == "identity":
        return b"".join(chunks)
    try:
        return await run_in_threadpool(GzipCompression().decompress, b"".join(chunks), limit)
    except ConnectError:
        raise _too_large(limit) from None
    except (zlib.error, EOFError):
        raise HTTPException(400, "The body is not whole gzip data, though its header says so.") from None


async def read_json(request: Request, kind: type[Body], limit: int, example: str) -> Body:
    try:
        return msgspec.json.decode(await read_body(request, limit), type=kind)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"{error}. Send {example}.") from None


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The body is larger than {limit:,} bytes. Send less in one request.")
