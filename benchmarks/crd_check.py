"""Time and memory of the CRD check.

    python benchmarks/crd_check.py [OLD NEW]

Without arguments it takes the largest pair under $UPGATE_REFERENCE_DATA/crd/real. Exits 1 if the target is missed.
"""

import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from upgate.crd import check, parse_crd

TARGET_SECONDS = 1.5
RUNS = 7
ONLY_LOAD = "import sys, yaml; [yaml.load(open(path, 'rb'), yaml.CSafeLoader) for path in sys.argv[1:]]"


def largest_pair() -> list[Path]:
    folders = Path(os.environ.get("UPGATE_REFERENCE_DATA", "."), "crd/real").glob("*/")
    pairs = [[folder / "old.yaml", folder / "new.yaml"] for folder in folders]
    if not pairs:
        sys.exit("Give OLD and NEW, or set UPGATE_REFERENCE_DATA.")
    return max(pairs, key=lambda pair: sum(path.stat().st_size for path in pair))


def run(*arguments: str | Path) -> tuple[float, float]:
    """Wall seconds and peak megabytes of one Python process."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE)
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode and b'"verdict"' not in output:
        sys.exit("The command failed.")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def whole_process(pair: list[Path]) -> float:
    print(f"{pair[0].parent.name}: {sum(path.stat().st_size for path in pair) / 1e6:.1f} MB, median of {RUNS} runs")
    ours, baseline = [], []
    for _ in range(RUNS):
        ours.append(run("-m", "upgate", "crd", "check", *pair, "-o", "json"))
        baseline.append(run("-c", ONLY_LOAD, *pair))
    for name, runs in (("upgate crd check", ours), ("PyYAML's C loader, only loading", baseline)):
        seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
        print(f"  {name:32} {seconds:5.2f} s {megabytes:5.0f} MB")
    return statistics.median(seconds for seconds, _ in ours)


def many_objects(count: int) -> None:
    """Each object has ten ports, and is tried against a new bound, a new pattern and a new CEL rule."""

    def crd(number: dict, name: dict, ports: dict) -> list:
        port = {
            "type": "object",
            "properties": {"number": {"type": "integer"} | number, "name": {"type": "string"} | name},
        }
        schema = {"type": "object", "properties": {"ports": {"type": "array", "items": port} | ports}}
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
        spec = {"group": "example.com", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"}}
        header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        return [
            parse_crd(
                header | {"metadata": {"name": "widgets.example.com"}, "spec": spec | {"versions": [version]}}, ""
            )
        ]

    def objects(*_: object):
        for index in range(count):
            ports = [{"number": number, "name": f"port-{number}"} for number in range(10)]
            yield {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": f"w{index}"}, "ports": ports}

    rule = {"x-kubernetes-validations": [{"rule": "self.exists_one(port, port.number == 0)"}]}
    started = time.perf_counter()
    report = check(crd({}, {}, {}), crd({"maximum": 65535}, {"pattern": "^[-a-z0-9]+$"}, rule), objects=objects)
    assert len(report.findings) == 3
    assert not report.blocking
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"  {f'{count:,} objects':32} {time.perf_counter() - started:5.2f} s {megabytes:5.0f} MB")


if __name__ == "__main__":
    median = whole_process([Path(path) for path in sys.argv[1:]] or largest_pair())
    print("Three changes tried on a stream of objects")
    many_objects(2_000)
    many_objects(20_000)
    sys.exit(f"Missed the target of {TARGET_SECONDS} s." if median > TARGET_SECONDS else 0)
