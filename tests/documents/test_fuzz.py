import subprocess
import sys
from pathlib import Path


def test_no_reader_crashes_or_outgrows_its_caps_on_mutated_input():
    command = [sys.executable, "-m", "tests.documents.fuzz", "300", "1"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
