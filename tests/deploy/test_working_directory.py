"""The `upgate` command, run in a folder that holds someone else's Python."""

import subprocess
import sys
from pathlib import Path

from tests.support.installation import Installation
from tests.support.programs.processes import running
from upgate.lab.waiting import wait_until

UPGATE = Path(sys.executable).with_name("upgate")


def test_no_module_is_imported_from_the_working_directory():
    with Installation() as upgate:
        for name in ("api", "workers", "yaml", "apprise"):
            (upgate.folder / name).mkdir()
            (upgate.folder / name / "__init__.py").write_text(f"raise SystemExit('{name} was imported from here')")
        with running([UPGATE, "serve", "--port", str(upgate.port)], upgate.folder / "web.log", env=upgate.env) as web:
            wait_until(lambda: web.poll() is not None or "Upgate is at" in upgate.log("web"), 120)
            assert web.poll() is None, upgate.log("web")
            assert upgate.get("/api/v1/clusters/").status == 401
        for arguments in (["user", "add", "ada", "--role", "viewer"], ["user", "link", "ada"]):
            done = subprocess.run([UPGATE, *arguments], cwd=upgate.folder, env=upgate.env, capture_output=True)
            assert done.returncode == 0, done.stderr
