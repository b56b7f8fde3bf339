"""Links that sign a user in. Nothing is stored: a link is signed, and sealed to its user's present state."""

from datetime import timedelta

from django.conf import settings
from django.core import signing
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac

from dashboard.models import User

LIFETIME = timedelta(hours=1)
_SALT = "sign-in"


def make(user: User, lifetime: timedelta = LIFETIME, *, once: bool = True) -> str:
    ticket = [user.pk, once, (timezone.now() + lifetime).timestamp(), _seal(user, once)]
    return f"{settings.PUBLIC_URL}{reverse('sign-in-link')}?ticket={signing.dumps(ticket, salt=_SALT)}"


def redeem(ticket: str) -> tuple[User, bool] | None:
    """Its user, and whether it works only once."""
    try:
        user_id, once, expires, seal = signing.loads(ticket, salt=_SALT)
    except signing.BadSignature:
        return None
    now, rows = timezone.now(), User.objects.filter(pk=user_id, is_active=True)
    user = rows.first()
    if user is None or now.timestamp() >= expires or seal != _seal(user, once):
        return None
    if once and not rows.filter(last_login=user.last_login).update(last_login=now):  # Of two at once, one wins.
        return None
    return user, once


def _seal(user: User, once: bool) -> str:
    """Breaks when the password changes and, for a link that works once, at the next sign-in."""
    state = f"{user.password}{user.last_login if once else ''}"
    return salted_hmac(_SALT, state, algorithm="sha256").hexdigest()[:16]
