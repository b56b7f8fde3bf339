"""The engine's shelf, in the database. A look uses it between its requests, so it keeps no connection."""

import zlib

from dashboard import database
from dashboard.models import Document
from upgate.shelf import digest_of


def put(data: bytes) -> str:
    digest = digest_of(data)
    if not Document.objects.filter(pk=digest).exists():
        Document.objects.bulk_create([Document(digest=digest, data=zlib.compress(data))], ignore_conflicts=True)
    database.release()
    return digest


def get(digest: str) -> bytes | None:
    row = Document.objects.filter(pk=digest).first()
    database.release()
    return zlib.decompress(row.data) if row else None
