"""Telling one API server from another, whatever its address."""

from upgate.kube.client import Client
from upgate.kube.errors import ClusterError, Reason
from upgate.kube.kinds import api_path
from upgate.kube.objects import Model


class _Metadata(Model):
    uid: str = ""


class _Namespace(Model):
    metadata: _Metadata


def read_uid(client: Client) -> str:
    """Return the UID of `kube-system`, which lasts as long as its cluster. It is empty where that is forbidden."""
    try:
        return client.get(api_path("v1", "namespaces", name="kube-system"), _Namespace).metadata.uid
    except ClusterError as error:
        if error.reason in (Reason.FORBIDDEN, Reason.NOT_FOUND):
            return ""
        raise
