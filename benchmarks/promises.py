"""The state machine of tests/promises, for as many seeds as you like.

    python -m benchmarks.promises [--seeds 0:250] [--moves 400] [--minutes 120] [--tally FILE] [--shrink]

Exits 1 if any run breaks a promise. docs/reliability.md has the method.
"""

import argparse
import gc
import json
import os
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import django

from benchmarks.measure import hardware

HEADINGS = {"decision": "Decisions", "task": "Worker tasks", "event": "Ticks and outside changes", "seen": "Seen"}


def start_django():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.test.utils import setup_databases, setup_test_environment

    setup_test_environment()
    setup_databases(verbosity=0, interactive=False, serialized_aliases=set())


def run_seed(seed, options):
    from tests.promises.machine import run

    began, counts, failure = time.process_time(), Counter(), ""
    try:
        counts = run(seed, options.moves, shrink=options.shrink)
    except Exception as error:
        traceback.print_exception(error)
        failure = str(error).partition("\n")[0][:300]
    seconds = time.process_time() - began
    print(f"seed {seed}: {failure or 'kept'} ({seconds:.1f} CPU s)", file=sys.stderr, flush=True)
    return {"seed": seed, "failure": failure, "seconds": seconds, "counts": [[*key, n] for key, n in counts.items()]}


def report(runs):
    counts = Counter()
    for kind, what, times in (each for run in runs for each in run["counts"]):
        counts[kind, what] += times
    totals = {kind: sum(times for (each, _), times in counts.items() if each == kind) for kind in HEADINGS}
    for kind, heading in HEADINGS.items():
        print(f"\n{heading}" if kind == "seen" else f"\n{heading}: {totals[kind]:,}")
        for what in sorted(what for each, what in counts if each == kind):
            accepted = f"  {counts['accepted', what]:,} accepted" if kind == "decision" else ""
            print(f"  {what:<52}{counts[kind, what]:>8,}{accepted}")
    actions, seconds = sum(totals.values()) - totals["seen"], sum(run["seconds"] for run in runs)
    print(f"\n{actions:,} actions in {len(runs)} runs and {seconds:,.0f} CPU seconds, on {hardware()}")
    for run in runs:
        if run["failure"]:
            print(f"BROKEN with seed {run['seed']}: {run['failure']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="0:250", help="The first, and the one after the last.")
    parser.add_argument("--moves", type=int, default=400, help="In each run.")
    parser.add_argument("--minutes", type=float, default=120, help="Then begin no further run.")
    parser.add_argument("--tally", type=Path, help="Add each run to this file, skip those in it, and report on all.")
    parser.add_argument("--shrink", action="store_true", help="Let Hypothesis shorten a run that fails.")
    options, deadline = parser.parse_args(), time.monotonic()
    deadline += 60 * options.minutes
    start_django()
    gc.freeze()
    gc.set_threshold(20_000)

    kept = options.tally.read_text().splitlines() if options.tally and options.tally.exists() else []
    runs = list(map(json.loads, kept))
    for seed in sorted(set(range(*map(int, options.seeds.split(":")))) - {run["seed"] for run in runs}):
        if time.monotonic() > deadline:
            break
        runs.append(run_seed(seed, options))
        if options.tally:
            with options.tally.open("a") as file:
                print(json.dumps(runs[-1]), file=file)
    report(runs)
    return any(run["failure"] for run in runs)


if __name__ == "__main__":
    sys.exit(main())
