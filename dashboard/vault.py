"""Encryption of stored credentials. The first key encrypts, and any of them decrypts."""

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from upgate.errors import UpgateError


def encrypt(data: bytes) -> str:
    return _keys().encrypt(data).decode()


def decrypt(text: str) -> bytes:
    try:
        return _keys().decrypt(text)
    except InvalidToken:
        raise UpgateError(
            "The stored credentials cannot be decrypted. Set UPGATE_ENCRYPTION_KEY to the key that stored them.",
            code="wrong_encryption_key",
        ) from None


def _keys() -> MultiFernet:
    return MultiFernet([Fernet(key.strip()) for key in settings.ENCRYPTION_KEYS])
