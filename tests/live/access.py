"""The suite's own way into a cluster, and the ServiceAccount that it gives to Upgate."""

import secrets
import ssl
from contextlib import contextmanager
from pathlib import Path

import urllib3
import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigLoader

from tests.live.relay import Relay
from upgate.lab.api import Api, ApiError, HttpTransport
from upgate.lab.kinds import NAMESPACE

THROWAWAY = "upgate.io/throwaway"
MANAGER = "upgate-live-suite"
TOKEN_SECONDS = 24 * 3600


class Refusal(Exception):
    """The suite cannot start. The message says what to do."""


class Access:
    """One API server, with the rights of the kubeconfig's current context."""

    def __init__(self, kubeconfig, folder=None):
        self.configuration = configuration = Configuration()
        try:
            KubeConfigLoader(yaml.safe_load(kubeconfig), config_base_path=folder).load_and_set(configuration)
        except (ConfigException, yaml.YAMLError, TypeError, AttributeError):  # Their messages can quote a credential.
            raise Refusal("The kubeconfig has no usable current context. Check it with `kubectl version`.") from None
        self.url = configuration.host
        self.transport = HttpTransport(self.url, "")
        self.transport.headers = {"User-Agent": MANAGER}
        self.transport.headers |= {each["key"]: each["value"] for each in configuration.auth_settings().values()}
        self.transport.pool = self._pool(cert_file=configuration.cert_file, key_file=configuration.key_file)
        self.api = Api(self.transport, MANAGER)

    @classmethod
    def from_file(cls, path):
        try:
            return cls(Path(path).read_text(), str(Path(path).resolve().parent))
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", "it is not text")
            raise Refusal(f"The kubeconfig {path} cannot be read: {reason}. Name one file.") from None

    def _pool(self, **identity):
        configuration = self.configuration
        return urllib3.PoolManager(
            ca_certs=configuration.ssl_ca_cert,
            cert_reqs=ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE,
            server_hostname=configuration.tls_server_name,
            retries=False,
            timeout=urllib3.Timeout(connect=10, read=600),
            maxsize=32,
            **identity,
        )

    def require_throwaway(self):
        try:
            labels = self.api.get(NAMESPACE, "kube-system")["metadata"].get("labels", {})
        except (ApiError, urllib3.exceptions.HTTPError) as error:
            raise Refusal(f"The namespace kube-system of {self.url} cannot be read: {error}") from None
        if labels.get(THROWAWAY) != "true":
            raise Refusal(
                f"The cluster at {self.url} is not marked as throwaway, and the suite would upgrade it for good. "
                "If you can afford to lose it, and every cluster that it manages, mark it:\n"
                f"  kubectl --kubeconfig FILE label namespace kube-system {THROWAWAY}=true"
            )

    @contextmanager
    def creating(self, objects):
        """Create the objects, and delete them on leaving. One that exists already is refused, and left alone."""
        created = []
        try:
            for each in objects:
                try:
                    created.append(self.api.create(each))
                except ApiError as error:
                    if error.reason != "AlreadyExists":
                        raise
                    name = f"{each['kind']} {each['metadata']['name']}"
                    raise Refusal(f"{name} exists already at {self.url}. Delete it, and run again.") from None
            yield created
        finally:
            for each in reversed(created):
                metadata = each["metadata"]
                self.api.delete(self.api.kind_of(each), metadata["name"], metadata.get("namespace"), missing_ok=True)

    @contextmanager
    def account(self, upgate, *rbac_options):
        """Yield a relay whose kubeconfig has the rights that `upgate rbac` prints with these options, and no more."""
        namespace, name = new_namespace_name(), "upgate"
        printed = upgate.run("rbac", "--service-account", f"{namespace}/{name}", *rbac_options)
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}
        with self.creating([NAMESPACE.new(namespace), account, *yaml.safe_load_all(printed)]):
            path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
            token = self.api.request("POST", path, {"spec": {"expirationSeconds": TOKEN_SECONDS}})["status"]["token"]
            with Relay(self.url, self._pool(), token) as relay:
                yield relay


def new_namespace_name():
    return f"upgate-live-{secrets.token_hex(3)}"
