"""Queries and storage stay the same as clusters, nodes, history and polls grow."""

from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.models import Cluster, Connection
from tests.support.workers import poll
from upgate.lab.kinds import NODE
from upgate.lab.openshift import SimulatedOpenShift, names


def queries(work):
    work()  # Fills caches, and notes the viewer.
    with CaptureQueriesContext(connection) as captured:
        work()
    only_on_postgres = ("clock_timestamp()", "pg_control_system()")
    return [each["sql"] for each in captured if not any(call in each["sql"] for call in only_on_postgres)]


def counts(product, paths):
    browser = product.pages_as()

    def get(path):
        assert browser.get(path).status_code == 200, path

    return {path: len(queries(lambda path=path: get(path))) for path in paths}


def test_lists_take_no_more_queries_for_ten_times_the_clusters(product, standin):
    SimulatedOpenShift(standin.api, masters=1, pools={}).install()

    def add(numbers):
        for number in numbers:
            server = standin.add_cluster(f"c{number}")
            server.copy_from(standin)
            added = product.connect(f"c{number}", server.kubeconfig())
            cluster = Cluster.objects.get(connection=added["id"])
            product.api.post("upgrades/", {"cluster": cluster.pk, "target_version": "4.18.11"})

    paths = ["/", "/connections/", "/audit/", "/api/v1/clusters/", "/api/v1/connections/", "/api/v1/audit/"]
    add([0])
    few = counts(product, paths)
    add(range(1, 10))
    assert counts(product, paths) == few
    assert few["/"] <= 15
    assert few["/api/v1/clusters/"] <= 8


def test_a_cluster_takes_no_more_queries_for_ten_times_the_nodes_and_history(product, standin):
    def measure(name, size):
        server = standin.add_cluster(name)
        SimulatedOpenShift(server.api, masters=1, pools={"worker": 2 * size}, config_nodes=None).install()
        connection_id = product.connect(name, server.kubeconfig())["id"]
        for number in range(size):
            change = names.as_annotations({"desiredConfig": f"rendered-{number}"})
            server.api.merge_patch(NODE, "worker-0", {"metadata": {"annotations": change}})
            poll(connection_id)
        cluster = Cluster.objects.get(name=name)
        assert cluster.revisions.count() > size
        pages = [f"/clusters/{cluster.pk}/{page}" for page in ("", "history/", "timeline/", "node/?name=worker-0")]
        routes = [f"/api/v1/clusters/{cluster.pk}/{route}" for route in ("", "snapshots/", "transitions/")]
        return list(counts(product, pages + routes).values())

    assert measure("small", 1) == measure("large", 10)


def test_idle_polls_store_nothing_and_take_few_queries(product, openshift):
    def rows():
        return {model.__name__: model.objects.count() for model in apps.get_app_config("dashboard").get_models()}

    openshift(masters=1, pools={})
    product.poll()
    before, cluster = rows(), Cluster.objects.get()
    for _ in range(5):
        product.poll()
    assert rows() == before
    assert Cluster.objects.get().observed_at > cluster.observed_at
    assert Cluster.objects.get().snapshot_digest == cluster.snapshot_digest
    connection_id = Connection.objects.get().pk
    assert len(queries(lambda: poll(connection_id))) <= 12
