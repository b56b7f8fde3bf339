"""Reading the `UPGATE_*` settings, and making the secrets that a single-machine installation needs."""

import os
from collections.abc import Callable
from pathlib import Path

from upgate.errors import BadInput


def data_dir() -> Path:
    default = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "upgate"
    folder = Path(os.environ.get("UPGATE_DATA_DIR") or default).expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"UPGATE_DATA_DIR: {folder} cannot be created: {error.strerror}.") from None
    return folder


def secret(name: str, generate: Callable[[], str]) -> str:
    """The variable's value, or else one that is made once and kept in the data folder."""
    if value := os.environ.get(name):
        return value
    path = data_dir() / name.removeprefix("UPGATE_").lower()
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        draft.touch(mode=0o600)
        draft.write_text(generate())
        try:
            path.hardlink_to(draft)  # Fails if another process got there first, whose secret then stands.
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return path.read_text().strip()
