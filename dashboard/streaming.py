"""Django reads a synchronous stream whole, with a warning, before it sends it over ASGI. This sends it as it comes."""

from collections.abc import AsyncIterator, Callable, Iterator
from io import BytesIO
from typing import cast

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse

CHUNK_BYTES = 2**16

View = Callable[[HttpRequest], HttpResponseBase]


def middleware(view: View) -> View:
    def respond(request: HttpRequest) -> HttpResponseBase:
        response = view(request)
        if isinstance(request, ASGIRequest) and isinstance(response, StreamingHttpResponse) and not response.is_async:
            response.streaming_content = _chunks(cast(Iterator[bytes], response.streaming_content))
        return response

    return respond


async def _chunks(parts: Iterator[bytes]) -> AsyncIterator[bytes]:
    while chunk := await sync_to_async(_take)(parts):
        yield chunk


def _take(parts: Iterator[bytes]) -> bytes:
    chunk = BytesIO()
    for part in parts:
        chunk.write(part)
        if chunk.tell() >= CHUNK_BYTES:
            break
    return chunk.getvalue()
