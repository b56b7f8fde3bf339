"""Evidence for the health gates: a real Prometheus, a web server that misbehaves on request, and a poller."""

import json
import ssl
import tempfile
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import urllib3
import yaml

from tests.support.programs.packages import program
from tests.support.programs.processes import free_ports, running
from upgate.engine import preflight
from upgate.engine.drivers import run_gates
from upgate.engine.observe import observe_clusters
from upgate.kube import kubeconfig
from upgate.kube.client import Client
from upgate.kube.live import LiveSource
from upgate.lab.crds import permissive_crd
from upgate.lab.credentials import HOST, Certificate
from upgate.lab.kinds import CONFIG_MAP, Kind
from upgate.plugins.observation import ClusterContext, ObserveRequest
from upgate.plugins.plan import PlanRequest
from upgate.plugins.step import StepContext
from upgate.policy.layers import parse

ROUTE = Kind("route.openshift.io/v1", "Route", "routes", namespaced=True)
REQUEST_COUNT = Kind("apiserver.openshift.io/v1", "APIRequestCount", "apirequestcounts")


class Poller:
    """Polls a lab server as the dashboard does, passing each snapshot on to the next poll."""

    def __init__(self, server, user="admin", **policy):
        self.client = Client(kubeconfig.from_text(server.kubeconfig(user)))
        self.policy = parse(policy)
        self.snapshot = self.plan = None
        self.now = None
        self.starting = False

    def poll(self):
        cluster_context = ClusterContext(
            previous=self.snapshot,
            policy=self.policy,
            steps=self.plan.steps if self.plan else [],
            starting=self.starting,
        )
        request = ObserveRequest(
            source=LiveSource(self.client), now=self.now or datetime.now(UTC), context_for=lambda key: cluster_context
        )
        [self.snapshot] = observe_clusters(request)
        return self.snapshot

    def plan_to(self, target, **request):
        self.plan = preflight.plan_for_preflight(self.poll(), PlanRequest(target_version=target, **request))
        return self

    def gate(self, name, position=0, started_at=None):
        context = StepContext(
            snapshot=self.poll(),
            plan=self.plan,
            position=position,
            now=self.now or datetime.now(UTC),
            policy=self.policy,
            started_at=started_at,
            upgrade_started_at=started_at,
        )
        return next((gate for gate in run_gates(context) if gate.name == name), None)

    def findings(self, id_):
        return [finding for finding in self.poll().findings if finding.id == id_]


class Web:
    """Answers each path with `replies[path]`: a status and a body, or a function of the request's handler."""

    def __init__(self, *, tls=False):
        self.replies, self.requests, self.closing = {}, [], threading.Event()
        self.fallback = 404, b""
        self.certificate = Certificate.generate()
        web = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                web.requests.append((self.path, self.headers.get("Authorization")))
                reply = web.replies.get(urlsplit(self.path).path, web.fallback)
                with suppress(OSError):
                    reply(self) if callable(reply) else self.answer(*reply)

            do_POST = do_DELETE = do_GET

            def answer(self, status, body, headers=()):
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for header in (("Content-Length", len(body)), *headers):
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(self.certificate.key_pem + self.certificate.pem)
                file.flush()
                context.load_cert_chain(file.name)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.host = f"{HOST}:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"

    def fire(self, *alerts, watchdog=True):
        listed = [*alerts, *([alert("Watchdog", "none")] if watchdog else [])]
        self.replies["/api/v1/alerts"] = 200, {"status": "success", "data": {"alerts": listed}}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


def alert(name, severity="critical", since="2020-01-01T00:00:00Z", state="firing", summary="", **labels):
    labels = {"alertname": name, "severity": severity, **labels}
    return {"labels": labels, "annotations": {"summary": summary}, "state": state, "activeAt": str(since)}


def add_thanos_route(api, web, *, trusted=True):
    api.install_crds([permissive_crd(ROUTE)])
    api.ensure_namespace("openshift-monitoring", "openshift-config-managed")
    api.apply(ROUTE.new("thanos-querier", "openshift-monitoring", spec={"host": web.host}))
    if trusted:
        bundle = {"ca-bundle.crt": web.certificate.pem}
        api.apply(CONFIG_MAP.new("default-ingress-cert", "openshift-config-managed", data=bundle))


def add_request_count(api, name, removed_in, *callers):
    """Add an APIRequestCount. Each caller is a user name and the time of its last request."""
    hours = [{"requestCount": 0, "byNode": []} for _ in range(24)]
    for user, at in callers:
        by_user = [{"username": user, "userAgent": "agent/1.0", "requestCount": 3, "byVerb": []}]
        hours[at.hour]["byNode"].append({"nodeName": "10.0.0.1", "requestCount": 3, "byUser": by_user})
        hours[at.hour]["requestCount"] += 3
    status = {"removedInRelease": removed_in, "requestCount": 3 * len(callers), "last24h": hours}
    api.install_crds([permissive_crd(REQUEST_COUNT)])
    api.apply(REQUEST_COUNT.new(name, status=status))


@contextmanager
def real_prometheus(folder: Path, rules):
    """Run Prometheus, and yield its URL once it has evaluated these alerting rules."""
    [port] = free_ports(1)
    url = f"http://{HOST}:{port}"
    (folder / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "lab", "rules": rules}]}))
    config = {"global": {"evaluation_interval": "200ms"}, "rule_files": ["rules.yaml"]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))

    def evaluated():
        with suppress(urllib3.exceptions.HTTPError, ValueError):
            groups = urllib3.request("GET", f"{url}/api/v1/rules", retries=False).json()["data"]["groups"]
            return groups and all(rule["health"] == "ok" for rule in groups[0]["rules"])

    with running([program("prometheus"), f"--web.listen-address={HOST}:{port}"], folder / "log", ready=evaluated):
        yield url
