"""Every page and API route that can be read, the bulk decisions and the client's commands, on two sizes of fleet.

python -m benchmarks.routes [--clusters 30 300] [--show 15]

The product runs in one process on SQLite, with no worker beside it. All clusters are in one rollout, under a hold.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from wsgiref.simple_server import WSGIRequestHandler, make_server

from benchmarks import measure
from benchmarks.measure import heading, report, timed
from upgate.lab.crds import permissive_crd
from upgate.lab.credentials import HOST
from upgate.lab.kinds import Kind
from upgate.lab.openshift.releases import UpdateGraph
from upgate.lab.standin import StandIn

RUNS = 3
MODELS = {
    "audit": "AuditEntry",
    "crd-checks": "CrdCheck",
    "crd-results": "CrdResult",
    "crd-changes": "CrdChange",
    "notifications": "Destination",
    "policies": "PolicyLayer",
    "repositories": "Repository",
    "readiness": "Cluster",
}
"""The model behind a route's first segment, where that is not its plural."""
QUERIES = {"/preflight/": "?to=4.18.11", "/node/": "?name=worker-0", "/compare/": "?snapshot=1"}
COMMANDS = (
    *("list", "list readiness", "list upgrades", "show rollout/spring", "show rollout/spring --review"),
    *("show cluster/first --markdown", "report rollout/spring", "audit --export csv", "evidence rollout/spring"),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, nargs=2, default=[30, 300])
    parser.add_argument("--show", type=int, default=15, help="How many of the slowest to list.")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as processes:
        (small, _), (large, untimed) = processes.map(_run, options.clusters)
    few, many = options.clusters
    heading(f"The slowest of {len(large)}, with {many:,} clusters")
    for what in sorted(large, key=large.get, reverse=True)[: options.show]:
        report(what, 1000 * large[what], " ms", note=f"{1000 * small[what]:,.0f} ms with {few:,}")
    report("The median of all", 1000 * statistics.median(large.values()), " ms")
    worst = max(large, key=lambda what: large[what] / small[what])
    report("The most growth", large[worst] / small[worst], "x", note=f"{worst}, for {many / few:g} times the clusters")
    print(f"\nNot timed, for want of an object: {', '.join(untimed)}")


def _run(clusters):
    """Return the seconds that each thing took, and the routes that showed nothing."""
    with tempfile.TemporaryDirectory() as folder, StandIn() as standin:
        for name in [name for name in os.environ if name.startswith("UPGATE_")]:
            del os.environ[name]
        os.environ.update(UPGATE_DATA_DIR=folder, UPGATE_ALLOWED_HOSTS="testserver")
        os.chdir(folder)
        from dashboard.commands import bootstrap

        bootstrap.start()
        from tests.support.fleet import Fleet
        from tests.support.product import Product

        fleet = Fleet(Product(), standin)
        _fill(fleet, clusters)
        seconds = dict(_decide(fleet))
        pages, untimed = _read_every_route(fleet.product)
        seconds |= pages | dict(_commands(fleet.product))
        cancel = partial(fleet.api.post, f"rollouts/{fleet.rollout_id}/cancel/", {"reason": "Measured"})
        return seconds | {"Cancel the rollout": timed(cancel)}, untimed


def _fill(fleet, clusters):
    from tests.support.workers import check_readiness

    fleet.openshift("first", workers=3)
    fleet.plain(*(f"cluster-{number}" for number in range(clusters - 1)))
    check_readiness()
    post = partial(fleet.api.post, status=201)
    fleet.policy(soak_minutes=5)
    post("notes/", {"text": "The canary is first."})
    post("graphs/", {"name": "lab", "content": json.dumps(UpdateGraph.around("4.18.10").published())})
    crd = permissive_crd(Kind("example.com/v1", "Widget", "widgets"))
    post("crd-checks/", {"bundle": post("bundles/", {"content": json.dumps(crd)})["digest"]})


def _decide(fleet):
    post, spec = fleet.api.post, {"spec": fleet.spec()}
    declared = {"documents": [{"kind": "Cluster", "name": name, "labels": {"env": "prod"}} for name in fleet.homes]}
    yield "Apply a label to every cluster", timed(partial(post, "apply/", declared))
    yield "Apply that again", timed(partial(post, "apply/", declared))
    yield "Preview the rollout", timed(partial(post, "rollouts/preview/", spec))
    yield "Create the rollout", timed(partial(post, "rollouts/", spec, status=201))
    fleet.rollout_id = fleet.api.get("rollouts/")["results"][0]["id"]
    fleet.product.work()
    wave, review = fleet.rollout["waves"][0]["id"], fleet.review()
    yield "Approve its wave", timed(partial(post, f"waves/{wave}/approve/", {"evidence": review["evidence"]}))
    yield "Hold the fleet", timed(partial(post, "holds/", {"scope": "fleet", "reason": "Measuring"}, status=201))
    fleet.product.work()


def _read_every_route(product):
    browser, seconds, untimed = product.pages_as(), {}, []

    def get(path):
        reply = browser.get(path + next((query for end, query in QUERIES.items() if path.endswith(end)), ""))
        assert reply.status_code < 500, path
        reply.getvalue()  # A download is made as it is read.
        return reply.status_code

    for route in _routes():
        path = route.format(id=_first_id(route)) if "{id}" in route else route
        if (status := get(path)) == 200:
            seconds[route] = statistics.median(timed(partial(get, path)) for _ in range(RUNS))
        elif status in (400, 404, 409):
            untimed.append(route)
    return seconds, untimed


def _routes():
    from api import urls as api
    from dashboard import urls as pages

    patterns = [f"/{each.pattern}" for each in pages.urlpatterns[1:] if not str(each.pattern).startswith("sign-")]
    patterns += [f"/api/v1/{str(each.pattern).strip('^$')}" for each in api.urlpatterns[:-1]]
    return [re.sub(r"\(\?P<.*?\)|<id:\w+>", "{id}", each) for each in patterns]


def _first_id(route):
    from django.apps import apps

    segment = route.removeprefix("/api/v1").split("/")[1]
    rows = apps.get_model("dashboard", MODELS.get(segment, segment.removesuffix("s"))).objects
    return rows.order_by("pk").values_list("pk", flat=True).first() or 0


def _commands(product):
    from django.core.wsgi import get_wsgi_application

    from dashboard.actions.users import create_token
    from dashboard.audit import SHELL

    token = create_token(SHELL, product.user("admin"))

    class Quiet(WSGIRequestHandler):
        def log_message(self, *_):
            pass

    with make_server(HOST, 0, get_wsgi_application(), handler_class=Quiet) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ.update(UPGATE_URL=f"http://{HOST}:{server.server_port}", UPGATE_TOKEN=token)
        for command in COMMANDS:
            seconds, *_ = measure.whole_process([Path(sys.executable).with_name("upgate"), *command.split()])
            yield f"upgate {command}", seconds
        server.shutdown()


if __name__ == "__main__":
    main()
