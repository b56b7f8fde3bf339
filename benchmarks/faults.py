"""Approve, hold and release against a real kube-apiserver, while workers, Redis, PostgreSQL and requests fail.

    python -m benchmarks.faults [--operations 500] [--clusters 4] [--seed 1] [--minutes N]

Exits 1 if an independent watch of the cluster shows any breach. docs/reliability.md has the method.
"""

import argparse
import math
import sys
import time

from tests.support.faults.run import run
from tests.support.faults.witness import RULES
from tests.support.hooks import SECRET, SECRET_ENV
from tests.support.installation import Installation
from tests.support.programs.alertmanager import real_alertmanager
from tests.support.programs.gitea import Gitea
from tests.support.programs.services import Postgres, Redis


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--operations", type=int, default=500)
    parser.add_argument("--clusters", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=math.inf, help="Then judge what has been done, and exit 1.")
    options = vars(parser.parse_args())
    minutes, started = options.pop("minutes"), time.monotonic()

    def go_on(made: int) -> bool:
        print(f"{made} operations in {time.monotonic() - started:.0f} s", file=sys.stderr)
        return time.monotonic() - started < 60 * minutes

    with (
        Postgres() as postgres,
        Redis() as redis,
        real_alertmanager() as alertmanager,
        Gitea() as gitea,
        Installation(postgres.url, redis.url, **{SECRET_ENV: SECRET}) as upgate,
    ):
        upgate.start_all(workers=4, schedulers=2)
        every_write = {"with_hooks": True, "with_pager": True, "gitea": gitea}
        result = run(upgate, postgres, redis, alertmanager, **options, **every_write, go_on=go_on)
        crashes = [name for name in upgate.processes if "crashed" in upgate.log(name) or "raised" in upgate.log(name)]
        for name in crashes:
            print(f"--- {name}\n{upgate.log(name)}", file=sys.stderr)

    print(f"{result.decisions.total()} operations in {time.monotonic() - started:.0f} s: {dict(result.decisions)}")
    print(f"{result.writes.total()} writes landed: {dict(result.writes)}")
    print(f"{result.silences} silences were made")
    print(f"{result.hooks.total()} hooks started: {dict(result.hooks)}, with these retries: {dict(result.retries)}")
    print(f"{result.incidents.total()} incidents were opened: {dict(result.incidents)}")
    print(f"{result.requests['opened']} pull requests were opened, and {result.requests['merged']} merged")
    print(f"A step was seen `held` {result.held} times\n\nFaults")
    for fault, times in sorted(result.faults.items()):
        print(f"  {fault:<34}{times:>5}")
    print("\nBreaches")
    for rule in RULES:
        found = [detail for broken, detail in result.breaches if broken == rule]
        print(f"  {rule:<34}{len(found):>5}", *found[:5])
    print(f"  {'processes with a crash':<34}{len(crashes):>5}")
    return 1 if result.breaches or crashes or result.decisions.total() < options["operations"] else 0


if __name__ == "__main__":
    sys.exit(main())
