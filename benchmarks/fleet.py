"""A whole fleet on PostgreSQL and Redis: pages, the age of evidence, decisions, memory and CPU.

python -m benchmarks.fleet [--clusters 1000] [--rounds 5] [--seconds 60] [--readers 2] [--baseline PYTHON]

`--baseline` names the interpreter of another installed Upgate, which first gets the same work.
"""

import argparse
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from statistics import median

import psycopg

from benchmarks import measure, scenes, viewers
from benchmarks.lab import separate_lab
from benchmarks.measure import heading, report
from tests.support.installation import Installation
from tests.support.programs.services import Postgres, Redis
from upgate.lab.waiting import wait_until

NODES = 30
STEP_SECONDS = 10
"""Of an upgrading cluster, which then rolls a node in under two minutes."""
CPU = "CPU of Upgate and PostgreSQL"
TIMED = ("Fleet page", "API list", "Approve to the first patch", "Hold to the first patch")
AGAINST_BASELINE = {CPU: 0.33} | {f"{what}, p95": 1 for what in TIMED}
OTHERS = ("Redis", "lab", "this benchmark", "withheld by the host")
AGES = "SELECT name, extract(epoch FROM clock_timestamp() - observed_at)::float, read_error FROM dashboard_cluster"
UNCHECKED = "SELECT 1 FROM dashboard_readiness WHERE checked_at IS NULL"
WARM_UP_SECONDS = 180


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--readers", type=int, default=2)
    parser.add_argument("--baseline", metavar="PYTHON")
    options = parser.parse_args()
    if options.baseline:
        with measure.without_targets():
            baseline = _run(options.baseline, options)
    figures = _run(sys.executable, options)
    if options.baseline:
        heading("Against the baseline")
        for what, limit in AGAINST_BASELINE.items():
            report(what, figures[what] / baseline[what], "x", at_most=limit)
    measure.finish()


def _run(python, options):
    """Return the median of each figure, by its name."""
    shares = {"upgrading": 0.05, "hanging": 0.1, "decided": 0.02, "idle": 0.83}
    groups = {
        group: [f"{group}-{index}" for index in range(max(1, round(share * options.clusters)))]
        for group, share in shares.items()
    }
    heading(f"Fleet of {', '.join(f'{len(names)} {group}' for group, names in groups.items())}")
    with (
        separate_lab() as lab,
        Postgres() as postgres,
        Redis() as redis,
        Installation(postgres.url, redis.url, python=python) as upgate,
        psycopg.connect(postgres.url, autocommit=True) as sql,
    ):
        upgate.start("writer", "worker", "--queue", "writes", "--queue", "notifications")
        for number in range(options.readers):
            upgate.start(f"reader-{number}", "worker", "--queue", "polls")
        upgate.start_all(workers=0)
        _set_up(upgate, lab, sql, groups)
        pids = {name: child.pid for name, child in upgate.processes.items()}
        others = {"PostgreSQL": _postmaster(postgres), "Redis": redis.child.pid, "lab": lab.pid}
        figures = _measure(upgate, lab, sql, groups, options, pids, others)
        for name in pids:
            assert "Traceback" not in upgate.log(name), upgate.log(name)
    return figures


def _set_up(upgate, lab, sql, groups):
    kubeconfigs = lab.add(groups["hanging"] + groups["idle"], NODES)
    kubeconfigs |= lab.add(groups["upgrading"], NODES, upgrading=True)
    kubeconfigs |= lab.add(groups["decided"], 100, upgrading=True)
    for name in sorted(kubeconfigs, key=hash):
        upgate.api.post("connections/", {"name": name, "kubeconfig": kubeconfigs[name]})
    wait_until(lambda: len(sql.execute(AGES).fetchall()) == len(kubeconfigs), 600, interval=1, what="first polls")
    heading("All are connected")
    if sql.execute("SELECT to_regclass('dashboard_readiness')").fetchone()[0]:  # A baseline may have no such checks.
        with suppress(TimeoutError):  # Each cluster's first check comes at once, and later ones daily.
            wait_until(lambda: not sql.execute(UNCHECKED).fetchall(), WARM_UP_SECONDS, interval=1)
        heading(f"{len(sql.execute(UNCHECKED).fetchall())} have yet to have their first readiness check")
    lab.hang(groups["hanging"])
    for name, step in _plan(upgate, sql, groups["upgrading"]).items():
        upgate.wait_for(step, "ready")
        upgate.approve(step)
        wait_until(lambda name=name: lab.first_write(name, 0), 60, interval=0.1)
    lab.roll(groups["upgrading"], STEP_SECONDS)

    def unnoticed():
        return max(0, len(groups["hanging"]) - sum(bool(error) for *_, error in sql.execute(AGES)))

    with suppress(TimeoutError):  # With full cores they may never be polled. The rounds are still reported.
        wait_until(lambda: not unnoticed(), WARM_UP_SECONDS, interval=1)
    report("Hanging clusters that have yet to time out", unnoticed(), at_most=0)


def _plan(upgate, sql, names):
    """The one step of a new plan, by cluster."""
    ids, steps = dict(sql.execute("SELECT name, id FROM dashboard_cluster")), {}
    for name in names:
        (steps[name],) = upgate.api.post("upgrades/", {"cluster": ids[name], "target_version": scenes.TARGET})["steps"]
    return steps


def _measure(upgate, lab, sql, groups, options, pids, others):
    cookie, rounds = viewers.sign_in(upgate), defaultdict(list)
    meters = {name: partial(measure.cpu_seconds, pid) for name, pid in (pids | others).items()}
    meters |= {"this benchmark": time.process_time, "withheld by the host": measure.stolen_seconds}
    with viewers.sockets(upgate, cookie, "/", 5):
        for _ in range(options.rounds):
            lab.tick(groups["decided"])  # Their controllers see the last round's pause.
            steps = _plan(upgate, sql, groups["decided"])
            heading(f"Under load for {options.seconds} s, with {lab.in_flight(groups['upgrading'])} nodes in flight")
            for figure, value in _round(upgate, cookie, lab, sql, groups, steps, options.seconds, meters):
                rounds[figure].append(value)

    heading(f"The median of {options.rounds} rounds")
    for (what, unit, limit), values in rounds.items():
        value = max(values) if limit == 0 else median(values)  # Once is too often.
        report(what, value, unit, at_most=limit, note=f"from {min(values):,.4g} to {max(values):,.4g}")
    peaks = {name: measure.peak_mb(pid) for name, pid in pids.items()}
    note = ", ".join(f"{name} {peak:.0f}" for name, peak in peaks.items())
    report("Peak memory of Upgate's processes", sum(peaks.values()), " MB", at_most=2000, note=note)
    return {what: median(values) for (what, *_), values in rounds.items()}


def _round(upgate, cookie, lab, sql, groups, steps, seconds, meters):
    """Each figure's name, unit and target, with its value."""
    with ThreadPoolExecutor() as threads:
        began, before = time.monotonic(), {name: meter() for name, meter in meters.items()}
        pages = threads.submit(_browse, upgate, cookie, began + seconds)
        decisions = threads.submit(_decide, upgate, cookie, lab, steps, seconds)
        ages, failed = {group: [] for group in groups}, set()
        while time.monotonic() < began + seconds:
            for name, age, error in sql.execute(AGES):
                ages[name.partition("-")[0]].append(age)
                failed |= {name} if error else set()
            time.sleep(0.5)
        spent = time.monotonic() - began
        cores = {name: (meter() - before[name]) / spent for name, meter in meters.items()}

    timings = [(what, samples, None if "floor" in what else 200) for what, samples in pages.result().items()]
    timings += [(f"{what} to the first patch", samples, 500) for what, samples in decisions.result().items()]
    for what, samples, limit in timings:
        yield (f"{what}, p95", " ms", limit), 1000 * measure.percentile(samples, 95)
        yield (f"{what}, median", " ms", None), 1000 * median(samples)
    for group, limit in (("upgrading", 5), ("idle", 60)):
        yield (f"Oldest evidence, {group}", " s", limit), max(ages[group])
        yield (f"Median evidence, {group}", " s", None), median(ages[group])
        rate = lab.requests(groups[group], began) / len(groups[group]) / (time.monotonic() - began)
        yield (f"Requests to one {group} cluster", "/s", None), rate
    yield ("Clusters that answer, and were called unreachable", "", 0), len(failed - set(groups["hanging"]))
    ours = sum(used for name, used in cores.items() if name not in OTHERS)
    yield (CPU, " cores", None), ours
    for name, used in cores.items():
        yield (f"CPU: {name}", " cores", None), used


def _browse(upgate, cookie, until):
    def page(path):
        assert upgate.get(path, headers={"Cookie": cookie}).status == 200

    requests = {
        "Fleet page": lambda: page("/"),
        "API list": lambda: upgate.api.get("clusters/"),
        "The floor: /healthz": lambda: page("/healthz"),
    }
    samples = {what: [] for what in requests}
    while time.monotonic() < until:
        for what, request in requests.items():
            samples[what].append(measure.timed(request))
            time.sleep(0.3)
    return samples


def _decide(upgate, cookie, lab, steps, seconds):
    """Each step is opened, approved, held and then left alone, so that the load stays as stated."""
    samples, began = {"Approve": [], "Hold": []}, time.monotonic()

    def decide(what, name, body):
        sent = time.monotonic()
        upgate.api.post(f"steps/{steps[name]['id']}/{what.lower()}/", body)
        samples[what].append(wait_until(lambda: lab.first_write(name, sent), 60, interval=0.1) - sent)

    for turn, (name, step) in enumerate(steps.items()):
        time.sleep(max(0, began + turn * seconds / len(steps) - time.monotonic()))
        upgate.get(f"/steps/{step['id']}/", headers={"Cookie": cookie})
        time.sleep(1)
        upgate.wait_for(step, "ready")
        decide("Approve", name, {"evidence": upgate.step(step)["evidence"]})
        time.sleep(1.5)
        decide("Hold", name, {"reason": "Measuring"})
        upgate.api.post(f"upgrades/{step['upgrade']}/cancel/", {"reason": "Measured"})
    return samples


def _postmaster(postgres):
    return int((postgres.folder / "data" / "postmaster.pid").read_text().split()[0])


if __name__ == "__main__":
    main()
