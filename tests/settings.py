"""The product's own settings, in a data folder that lasts for one run."""

import atexit
import os
import shutil
import tempfile

_folder = tempfile.mkdtemp(prefix="upgate-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
os.environ["UPGATE_DATA_DIR"] = _folder

from dashboard.settings import *  # noqa: E402, F403
from dashboard.settings import DATABASES  # noqa: E402

if DATABASES["default"]["ENGINE"].endswith("sqlite"):
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}  # A file, so that threads can share it.
    DATABASES["default"]["OPTIONS"]["init_command"] += ";PRAGMA synchronous=OFF"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
