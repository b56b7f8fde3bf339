"""One large cluster on a real kube-apiserver: `upgate status`, bytes read, its page, and live updates.

python -m benchmarks.large [--nodes 5000] [--seconds 600] [--only status encodings bytes pages]
"""

import argparse
import socket
import statistics
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import yaml

from benchmarks import measure, scenes, viewers
from benchmarks.measure import heading, report, report_latency
from benchmarks.scenes import CONFIG_NODE
from tests.support.installation import Installation
from tests.support.programs.apiserver import RealApiServer
from tests.support.programs.packages import program
from tests.support.programs.services import Postgres, Redis
from upgate.engine.observe import observe_clusters
from upgate.kube import kubeconfig
from upgate.kube.client import Client
from upgate.kube.live import LiveSource
from upgate.lab.credentials import HOST
from upgate.lab.kinds import NODE
from upgate.lab.objects import timestamp, utc_now
from upgate.lab.openshift import SimulatedOpenShift, names, pools
from upgate.lab.runner import tick_until
from upgate.lab.waiting import wait_until
from upgate.plugins.observation import ObserveRequest

RUNS = 5
PROTOBUF = "application/vnd.kubernetes.protobuf"
NODE_SECONDS = 300
"""How long a node takes to update, and how often a kubelet reports an unchanged status."""
AT_ONCE = 0.05
PARTS = ("status", "encodings", "bytes", "pages")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--seconds", type=int, default=600, help="Of upgrading, to count bytes over.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    with RealApiServer() as server:
        cluster = SimulatedOpenShift(server.api, pools={"worker": 1}, real_size=True).install()
        cluster.pause("worker")
        cluster.request_update(scenes.TARGET)
        tick_until(lambda: "master-1" in cluster.in_flight(), cluster)
        if "pages" in options.only:
            with _watching(server.kubeconfig()) as upgate:
                _page(upgate, scenes.MASTERS + 1)
                _live(upgate, server, "A small cluster")
        scenes.add_workers(server.api, options.nodes)
        if "status" in options.only:
            _status(server, f"`upgate status`, {options.nodes:,} nodes", options.nodes, 0.7)
        if "encodings" in options.only:
            _encodings(server)
        scenes.add_workers(server.api, options.nodes, CONFIG_NODE)
        if "status" in options.only:
            _status(server, "With a MachineConfigNode for each node, which `oc` does not read", options.nodes, 1)
        cluster.pause("worker", False)
        with Relay(server) as relay, _watching(relay.kubeconfig) as upgate:
            if "bytes" in options.only:
                _bytes(upgate, server, relay, cluster, options)
            if "pages" in options.only:
                _page(upgate, options.nodes)
                _live(upgate, server, f"{options.nodes:,} nodes")
    measure.finish()


@contextmanager
def _watching(config):
    with Postgres() as postgres, Redis() as redis, Installation(postgres.url, redis.url) as upgate:
        upgate.start_all(workers=1).connect("large", config)
        upgate.path = f"/clusters/{upgate.clusters()[0]['id']}/"
        yield upgate
        assert "Traceback" not in upgate.log("worker-0") + upgate.log("web")


def _status(server, title, nodes, at_most):
    heading(title)
    (config := server.folder / "benchmark.kubeconfig").write_text(server.kubeconfig())
    oc = [program("oc"), f"--kubeconfig={config}", f"--cache-dir={server.folder}", "adm", "upgrade", "status"]
    commands = {
        "upgate": [Path(sys.executable).with_name("upgate"), "status", f"--kubeconfig={config}"],
        "oc": oc,
    }
    runs = {name: [] for name in commands}
    for _ in range(RUNS + 1):
        for name, command in commands.items():
            *figures, printed = measure.whole_process(command)
            assert f"/{nodes - scenes.MASTERS}" in printed, printed
            runs[name].append(figures)
    medians = {name: list(map(statistics.median, zip(*each[1:], strict=True))) for name, each in runs.items()}
    for name, (wall, cpu, peak) in medians.items():
        report(name, wall, " s", note=f"{cpu:.2f} s of CPU, {peak:.0f} MB, median of {RUNS}")
    report("Wall time against oc", medians["upgate"][0] / medians["oc"][0], "x", at_most=at_most)
    report("Peak memory against oc", medians["upgate"][2] / medians["oc"][2], "x", at_most=0.5)


def _encodings(server):
    heading("The floor: one list of Nodes, read and thrown away")
    http = server.http()
    ways = {
        "JSON": ({}, ""),
        "JSON, gzip": ({"Accept-Encoding": "gzip"}, ""),
        "JSON, resourceVersion=0": ({}, "?resourceVersion=0"),
        "Protobuf": ({"Accept": PROTOBUF}, ""),
        "Protobuf, gzip": ({"Accept": PROTOBUF, "Accept-Encoding": "gzip"}, ""),
    }
    for name, (headers, query) in ways.items():
        times = []
        for _ in range(5):
            began, address = time.monotonic(), server.url + NODE.path() + query
            reply = http.pool.request("GET", address, headers=http.headers | headers, preload_content=False)
            size = sum(map(len, reply.stream(2**20, decode_content=False)))
            times.append(time.monotonic() - began)
        report(name, statistics.median(times), " s", note=f"{size / 1e6:.1f} MB")


def _bytes(upgate, server, relay, cluster, options):
    heading(f"Bytes read in {options.seconds} s, with {AT_ONCE:.0%} of the nodes updating at once")
    direct, gzipped = _one_read(server, compressed=False), _one_read(server, compressed=True)
    report("One direct read", direct / 1e6, " MB", note=f"{gzipped / 1e6:.1f} MB with gzip")
    wait_until(lambda: relay.received > 1.99 * direct, 120, what="the first poll, and the watcher's first list")
    time.sleep(5)
    before, began, ages = relay.received, time.monotonic(), []
    worker_cpu = -measure.cpu_seconds(upgate.processes["worker-0"].pid)
    for second, writes in enumerate(_upgrading(cluster, options.nodes, options.seconds), 1):
        for write in writes:
            server.api.merge_patch(*write[:3], subresource=write[3])
        seen = upgate.clusters()[0]["observed_at"]
        ages.append((utc_now() - datetime.fromisoformat(seen)).total_seconds())
        time.sleep(max(0, began + second - time.monotonic()))
    spent, read = time.monotonic() - began, relay.received - before
    worker_cpu += measure.cpu_seconds(upgate.processes["worker-0"].pid)
    note = f"{read / 1e6:.0f} MB in {spent:.0f} s"
    report("Against relisting every 5 s", 100 * read / (direct * spent / 5), "%", at_most=3, note=note)
    phases = [node["phase"] for pool in upgate.cluster("large")["snapshot"]["pools"] for node in pool["nodes"]]
    moved = sum(phase != "pending" for phase in phases)
    report("Against relisting with gzip, which watches cannot use", 100 * read / (gzipped * spent / 5), "%")
    report("Nodes that Upgate saw move", moved)
    assert moved > 0.9 * AT_ONCE * options.nodes * options.seconds / NODE_SECONDS
    report("Oldest evidence", max(ages), " s", note=f"median {statistics.median(ages):.1f}")
    report(
        "The worker", worker_cpu / spent, " cores", note=f"{measure.peak_mb(upgate.processes['worker-0'].pid):.0f} MB"
    )


def _one_read(server, *, compressed):
    with Relay(server, compressed=compressed) as relay:
        observe_clusters(
            ObserveRequest(source=LiveSource(Client(kubeconfig.from_text(relay.kubeconfig))), now=utc_now())
        )
    return relay.received


def _upgrading(cluster, nodes, seconds):
    """For each second, its writes. The simulator's ticks read every node, which at this size would crowd Upgate out."""
    config, workers = pools.config_of(cluster.pool("worker")), nodes - scenes.MASTERS
    stages = [
        {"desiredConfig": config},
        {"state": "Working"},
        {"desiredDrain": f"drain-{config}"},
        {"cordoned": "true"},
        {"lastAppliedDrain": f"drain-{config}"},
        {"post-config-action": "Rebooting"},
        {"booted": "true"},
        {"post-config-action": "", "desiredDrain": f"uncordon-{config}"},
        {"lastAppliedDrain": f"uncordon-{config}"},
        {"currentConfig": config, "state": "Done"},
    ]
    at_once = max(1, int(AT_ONCE * nodes))
    moves, beats = at_once * len(stages) / NODE_SECONDS, workers / NODE_SECONDS
    conditions = cluster.api.get(NODE, "worker-0")["status"]["conditions"]
    for second in range(seconds):
        writes = []
        for move in range(int(second * moves), int((second + 1) * moves)):
            batch, (stage, index) = move // (at_once * len(stages)), divmod(move % (at_once * len(stages)), at_once)
            name = f"worker-{batch * at_once + index}"
            writes.append((NODE, name, {"metadata": {"annotations": names.as_annotations(stages[stage])}}, None))
            report_of_it = {"status": {"observedGeneration": move}, "spec": {"configVersion": {"desired": config}}}
            writes.append((CONFIG_NODE, name, report_of_it, "status" if stage else None))
        beat = {"status": {"conditions": [each | {"lastHeartbeatTime": timestamp()} for each in conditions]}}
        for index in range(int(second * beats), int((second + 1) * beats)):
            writes.append((NODE, f"worker-{index % workers}", beat, "status"))
        yield writes


def _page(upgate, nodes):
    heading(f"The page of {nodes:,} nodes in Chromium")
    with viewers.chromium(upgate, viewers.sign_in(upgate)) as context:
        page, times = context.new_page(), []
        for _ in range(RUNS):
            page.goto(upgate.url)
            page.goto(upgate.url + upgate.path)
            painted = page.evaluate(_PAINTED)
            times.append((page.evaluate(_SERVED), painted))
            assert page.locator(".grid :is(a, i)").count() >= nodes
    served, painted = map(statistics.median, zip(*times, strict=True))
    note = f"HTML after {served / 1000:.2f} s; at worst {max(each for _, each in times) / 1000:.2f} s"
    report("From the fleet page: loaded, scripts run and painted", painted / 1000, " s", at_most=1, note=note)


_SERVED = "performance.getEntriesByType('navigation')[0].responseEnd"
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


def _live(upgate, server, title):
    heading(f"{title}: a change on the API server to 100 viewers")
    by_socket, by_browser = viewers.change_to_viewers(upgate, viewers.sign_in(upgate), server.api, upgate.path)
    report_latency("To each websocket", by_socket, at_most_ms=1000)
    report_latency("To the page in Chromium", by_browser, at_most_ms=1000)


class Relay:
    """Passes TCP on to the API server, and counts what comes back."""

    def __init__(self, server, *, compressed=False):
        self.port, self.received, self._lock = int(server.url.rpartition(":")[2]), 0, threading.Lock()
        self._listener = socket.create_server((HOST, 0))
        config = yaml.safe_load(server.kubeconfig())
        address = f"https://{HOST}:{self._listener.getsockname()[1]}"
        config["clusters"][0]["cluster"] |= {"server": address, "disable-compression": not compressed}
        self.kubeconfig = yaml.safe_dump(config)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection((HOST, self.port))
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=[source, sink, source is far], daemon=True).start()

    def _carry(self, source, sink, counted):
        with suppress(OSError):
            while data := source.recv(2**20):
                with self._lock:
                    self.received += counted and len(data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    main()
