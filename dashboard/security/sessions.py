"""Django's session engine for Upgate. Only a hash of each key is stored, so a copy of the database signs nobody in."""

from datetime import datetime
from hashlib import sha256
from typing import Any

from django.contrib.sessions.backends.base import CreateError, SessionBase, UpdateError
from django.contrib.sessions.models import Session
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import get_random_string

from dashboard.db import prepared


class SessionStore(SessionBase):
    def exists(self, session_key: str) -> bool:
        return Session.objects.filter(pk=_digest(session_key)).exists()

    def load(self) -> dict[str, Any]:
        for row in _unexpired(_digest(self.session_key), timezone.now()):
            return self.decode(row.session_data)
        self._session_key: str | None = None  # A browser must not choose its own key.
        return {}

    def create(self) -> None:
        self._session_key = get_random_string(32)
        self.save(must_create=True)
        self.modified = True

    def save(self, must_create: bool = False) -> None:
        data = self._get_session(no_load=must_create)  # type: ignore[attr-defined]
        if self.session_key is None:
            self.create()
            return
        key, columns = _digest(self.session_key), {"session_data": self.encode(data)}
        expiry = self.get_expiry_date()
        if must_create:
            try:
                with transaction.atomic():
                    Session.objects.create(pk=key, expire_date=expiry, **columns)
            except IntegrityError:
                raise CreateError from None
        elif not Session.objects.filter(pk=key).update(expire_date=expiry, **columns):
            raise UpdateError  # It was signed out meanwhile.

    def delete(self, session_key: str | None = None) -> None:
        if key := session_key or self.session_key:
            Session.objects.filter(pk=_digest(key)).delete()

    @classmethod
    def clear_expired(cls) -> None:
        Session.objects.filter(expire_date__lt=timezone.now()).delete()


@prepared.select
def _unexpired(digest: str, now: datetime) -> QuerySet[Session]:
    return Session.objects.filter(pk=digest, expire_date__gt=now)


def _digest(session_key: str | None) -> str:
    return sha256((session_key or "").encode()).hexdigest()[:40]  # The width of Django's column.
