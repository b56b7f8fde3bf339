"""Clocks, meters and the report."""

import math
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

# An installed Upgate has its bytecode, so the processes that are measured may keep theirs.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

_missed = []
_started = time.monotonic()


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, Python {sys.version[:7]}"


def heading(text):
    print(f"\n{text} [{time.monotonic() - _started:.0f} s in, load {os.getloadavg()[0]:.1f}]", flush=True)


def report(what, value, unit="", *, at_most=None, note=""):
    verdict = "" if at_most is None else f"{'met' if value <= at_most else 'MISSED'}: at most {at_most:,g}{unit}"
    if "MISSED" in verdict:
        _missed.append(what)
    figure = f"{value:,.{0 if value >= 100 or isinstance(value, int) else 2}f}{unit}"
    print(f"  {what:<58}{figure:>12}  {'; '.join(filter(None, (verdict, note)))}", flush=True)


def report_latency(what, seconds, *, at_most_ms=None):
    note = f"median {1000 * percentile(seconds, 50):.0f}, worst {1000 * max(seconds):.0f}, n={len(seconds)}"
    report(f"{what}, p95", 1000 * percentile(seconds, 95), " ms", at_most=at_most_ms, note=note)


@contextmanager
def without_targets():
    """Report a baseline's figures, whose misses do not fail the run."""
    before = len(_missed)
    yield
    del _missed[before:]


def finish():
    sys.exit(f"Missed: {'; '.join(_missed)}" if _missed else 0)


def percentile(values, rank):
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1]


def timed(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began


def whole_process(command):
    """Its wall seconds, CPU seconds and peak MB, and what it printed."""
    with tempfile.TemporaryFile() as output:
        # A child's peak starts from its parent's size, so it is started by a small go-between.
        figures = subprocess.run(
            [sys.executable, "-IS", "-c", _METER, *map(str, command)], stdout=output, stderr=subprocess.PIPE, text=True
        )
        assert figures.returncode == 0, figures.stderr
        output.seek(0)
        return *map(float, figures.stderr.split()[-3:]), output.read().decode()


_METER = """
import os, sys, time
began = time.monotonic()
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6, file=sys.stderr)
sys.exit(status != 0)
"""


def cpu_seconds(pid):
    """Of a process and its children."""
    total = 0
    for each in _family(pid):
        with suppress(OSError):
            total += sum(map(int, Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return total / os.sysconf("SC_CLK_TCK")


def stolen_seconds():
    """CPU time that this virtual machine wanted, and its host gave to others."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def _family(pid):
    yield pid
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                yield int(stat.parent.name)
