"""Where an API server is, and how to prove who we are to it."""

import base64
import ssl
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from os import environ
from pathlib import Path

import msgspec

from upgate.kube.errors import ClusterError, Reason

PLUGIN_TIMEOUT_SECONDS = 30
PLUGIN_REUSE = timedelta(minutes=5)


class ExecPlugin(msgspec.Struct, frozen=True):
    command: tuple[str, ...]
    api_version: str = "client.authentication.k8s.io/v1"
    env: tuple[tuple[str, str], ...] = ()
    wants_cluster: bool = False


class Credentials(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Certificates and keys are PEM text."""

    server: str
    name: str = ""
    certificate_authority: str = ""
    insecure: bool = False
    disable_compression: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    token: str = ""
    token_file: str = ""
    basic_auth: str = ""
    client_certificate: str = ""
    client_key: str = ""
    plugin: ExecPlugin | None = None

    def __repr__(self) -> str:
        return f"Credentials(server={self.server!r})"

    def authorization(self) -> str | None:
        token = self.token
        if self.token_file:  # Read each time, because such tokens rotate.
            try:
                token = Path(self.token_file).read_text().strip()
            except (OSError, UnicodeError):
                raise ClusterError(Reason.UNAUTHORIZED, f"The token file {self.token_file} cannot be read.") from None
        if not (token.isascii() and token.isprintable()):
            raise ClusterError(Reason.UNAUTHORIZED, "The token holds a line break or a character outside ASCII.")
        if token:
            return f"Bearer {token}"
        return f"Basic {base64.b64encode(self.basic_auth.encode()).decode()}" if self.basic_auth else None

    def ssl_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.certificate_authority or None)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many cluster CAs lack the extensions that it demands.
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.client_certificate:
            with tempfile.NamedTemporaryFile("w") as chain:  # The ssl module loads keys only from files.
                chain.write(f"{self.client_certificate}\n{self.client_key}")
                chain.flush()
                context.load_cert_chain(chain.name, password="")
        return context


class _Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: _Issued


def run_plugin(credentials: Credentials, plugin: ExecPlugin) -> tuple[Credentials, datetime]:
    """The credentials that an exec plugin issues, and when to ask again."""
    spec: dict[str, object] = {"interactive": False}
    if plugin.wants_cluster:
        authority = credentials.certificate_authority.encode()  # Bytes are encoded as base64.
        spec["cluster"] = {"server": credentials.server, "certificate-authority-data": authority}
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = {name: value for name, value in environ.items() if not name.startswith("UPGATE_")}
    env |= dict(plugin.env) | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()}
    try:
        result = subprocess.run(
            plugin.command,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PLUGIN_TIMEOUT_SECONDS,
            check=True,
        )
        issued = msgspec.json.decode(result.stdout, type=_ExecCredential).status
    except OSError as error:
        problem = f"could not be started ({error.strerror})"
    except subprocess.TimeoutExpired:
        problem = f"gave no answer in {PLUGIN_TIMEOUT_SECONDS} s"
    except subprocess.CalledProcessError as error:
        problem = f"exited with status {error.returncode}"  # Its output may hold a secret.
    except msgspec.DecodeError:
        problem = "did not print an ExecCredential"
    else:
        fresh = msgspec.structs.replace(
            credentials,
            token=issued.token,
            client_certificate=issued.client_certificate_data or credentials.client_certificate,
            client_key=issued.client_key_data or credentials.client_key,
        )
        expiry = issued.expiration_timestamp
        return fresh, expiry.astimezone(UTC) - timedelta(seconds=30) if expiry else datetime.now(UTC) + PLUGIN_REUSE
    raise ClusterError(
        Reason.UNAUTHORIZED, f"The credential plugin {plugin.command[0]} {problem}. Run it by hand to see why."
    )
