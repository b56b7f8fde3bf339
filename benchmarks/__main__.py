"""`make bench`: each benchmark in turn, in a process of its own. Exits 1 if any missed a target."""

import subprocess
import sys

from benchmarks.measure import hardware

print(hardware(), flush=True)
NAMES = ("large", "preflight", "fleet", "growth", "holds", "evidence", "readiness", "routes")
results = [subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]) for name in NAMES]
sys.exit(any(each.returncode for each in results))
