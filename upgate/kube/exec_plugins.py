"""Running a kubeconfig's exec plugin. It is given a terminal only by a command that a person runs."""

import os
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import msgspec

from upgate.kube.credentials import Credentials, ExecPlugin, InteractiveMode
from upgate.kube.errors import UNDECODABLE, ClusterError, Reason

TIMEOUT_SECONDS = 30
REUSE = timedelta(minutes=5)
RENEW_EARLY = timedelta(seconds=30)

_STDIN, _STDERR = 0, 2


class _Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: _Issued


def run_plugin(credentials: Credentials, plugin: ExecPlugin, *, attended: bool) -> tuple[Credentials, datetime | None]:
    interactive = attended and os.isatty(_STDIN) and plugin.interactive_mode is not InteractiveMode.NEVER
    if plugin.interactive_mode is InteractiveMode.ALWAYS and not interactive:
        remedy = "Run this in a terminal." if attended else "The server never prompts: use a service account's token."
        raise _failed(plugin, f"needs a terminal (`interactiveMode: Always`). {remedy}")
    # A plugin that reads no input can still show an address at which to sign in, and wait for that.
    on_terminal = interactive or (attended and os.isatty(_STDERR))
    try:
        result = subprocess.run(
            plugin.command,
            env=_environment(credentials, plugin, interactive=interactive),
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if on_terminal else subprocess.DEVNULL,  # It may hold a secret, which no log may get.
            timeout=None if on_terminal else TIMEOUT_SECONDS,
            start_new_session=not attended,  # Or it could open the server's /dev/tty.
            check=True,
        )
        issued = msgspec.json.decode(result.stdout, type=_ExecCredential).status
        signed_in = _with_issued(credentials, issued)
        if issued.client_certificate_data or issued.client_key_data:
            signed_in.ssl_context()
    except ssl.SSLError:
        problem = "gave a certificate or key that cannot be loaded"
    except OSError as error:
        problem = f"could not be started ({error.strerror})"
    except subprocess.TimeoutExpired:
        problem = f"gave no answer in {TIMEOUT_SECONDS} s"
    except subprocess.CalledProcessError as error:
        problem = f"exited with status {error.returncode}"
    except UNDECODABLE:
        problem = "did not print an ExecCredential"
    else:
        return signed_in, _renewal(issued, on_terminal=on_terminal)
    raise _failed(plugin, f"{problem}. Run it by hand to see why.")


def _environment(credentials: Credentials, plugin: ExecPlugin, *, interactive: bool) -> dict[str, str]:
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.wants_cluster:
        cluster = {
            "server": credentials.server,
            "tls-server-name": credentials.tls_server_name,
            "insecure-skip-tls-verify": credentials.insecure,
            "certificate-authority-data": credentials.certificate_authority.encode(),  # Bytes are encoded as base64.
            "proxy-url": credentials.proxy_url,
            "disable-compression": credentials.disable_compression,
        }
        config = msgspec.Raw(plugin.cluster_config or "null")
        spec["cluster"] = {key: value for key, value in cluster.items() if value} | {"config": config}
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UPGATE_")}
    return inherited | dict(plugin.env) | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()}


def _with_issued(credentials: Credentials, issued: _Issued) -> Credentials:
    return msgspec.structs.replace(
        credentials,
        token=issued.token,
        client_certificate=issued.client_certificate_data or credentials.client_certificate,
        client_key=issued.client_key_data or credentials.client_key,
    )


def _renewal(issued: _Issued, *, on_terminal: bool) -> datetime | None:
    """Return when to run the plugin again. On a terminal, a person is asked only once the credential has expired."""
    stated = issued.expiration_timestamp
    expiry = stated.astimezone(UTC) if stated and stated.year > 1 else None  # As in kubectl, Go's zero time is none.
    if on_terminal:
        return expiry
    return expiry - RENEW_EARLY if expiry else datetime.now(UTC) + REUSE


def _failed(plugin: ExecPlugin, problem: str) -> ClusterError:
    return ClusterError(Reason.UNAUTHORIZED, f"The credential plugin {plugin.command[0]} {problem}")
