"""Users, their API tokens, and links that sign them in."""

from datetime import timedelta

from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.core import signing
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from knox.models import AuthToken

from dashboard.actions.base import Actor, audit
from dashboard.models import Role, User
from upgate.errors import BadInput

TOKEN_LIFETIME = timedelta(days=90)
LINK_LIFETIME = timedelta(hours=1)


@transaction.atomic
def add_user(actor: Actor, name: str, role: Role, password: str | None = None) -> User:
    user = User(username=name, role=role)
    user.set_password(password)
    try:
        user.full_clean()
        if password is not None:
            validate_password(password, user)
    except ValidationError as error:
        raise BadInput(" ".join(error.messages)) from None
    user.save()
    audit(actor, "user.added", f"Added {name} as {role}")
    return user


def find_user(name: str) -> User:
    user = User.objects.filter(username=name, is_active=True).first()
    if user is None:
        raise BadInput(f"There is no user named {name!r}. Add one with `upgate user add NAME --role ROLE`.")
    return user


@transaction.atomic
def create_token(actor: Actor, user: User, lifetime: timedelta = TOKEN_LIFETIME) -> str:
    """The token itself, which is stored only as a hash."""
    token: str = AuthToken.objects.create(user, expiry=lifetime)[1]
    audit(actor, "token.created", f"Created an API token for {user}")
    return token


def sign_in_link(user: User, lifetime: timedelta = LINK_LIFETIME, *, once: bool = True) -> str:
    ticket = [user.pk, once, (timezone.now() + lifetime).timestamp(), _seal(user, once)]
    return f"{settings.PUBLIC_URL}{reverse('sign-in-link')}?ticket={signing.dumps(ticket, salt='sign-in')}"


def user_of_ticket(ticket: str) -> User | None:
    try:
        user_id, once, expires, seal = signing.loads(ticket, salt="sign-in")
    except signing.BadSignature:
        return None
    user = User.objects.filter(pk=user_id, is_active=True).first()
    return user if user and timezone.now().timestamp() < expires and seal == _seal(user, once) else None


def _seal(user: User, once: bool) -> str:
    """Breaks when the password changes and, for a link that works once, at the next sign-in."""
    return salted_hmac("sign-in", f"{user.password}{user.last_login if once else ''}", algorithm="sha256").hexdigest()[
        :16
    ]
