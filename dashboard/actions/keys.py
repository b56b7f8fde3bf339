"""Rotating the encryption key."""

from django.db import transaction

from dashboard import vault
from dashboard.actions.base import Actor, audit
from upgate import words


def check_keys() -> None:
    if names := vault.unreadable():
        raise vault.WrongKey(
            f"No key in UPGATE_ENCRYPTION_KEY opens the secrets of {words.some(names)}. Nothing was changed. "
            "Add the key that stored them, after a comma. If it is lost, replace those credentials."
        )


@transaction.atomic
def rotate(actor: Actor) -> int:
    """Encrypts every secret again with the first key: all of them, or none."""
    check_keys()
    secrets = list(vault.sealed(lock=True))
    for row, column in secrets:
        setattr(row, column, vault.encrypt(vault.decrypt(getattr(row, column))))
        row.save(update_fields=[column])
    audit(actor, "key.rotated", f"Encrypted {words.count(len(secrets), 'stored secret')} with the newest key")
    return len(secrets)
