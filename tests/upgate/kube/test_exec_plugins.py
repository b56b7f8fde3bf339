"""What an exec plugin is told, and when it may prompt."""

import json
import os
import pty
import subprocess
import sys

import pytest
import yaml

from upgate.errors import BadInput
from upgate.kube import exec_profiles, kubeconfig
from upgate.kube.client import Client
from upgate.kube.credentials import Credentials, ExecPlugin
from upgate.kube.errors import ClusterError

PLUGIN = """
import json, os, pathlib, sys
spec = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"]
seen = {"spec": spec, "terminals": [os.isatty(0), os.isatty(2)], "own_session": os.getsid(0) == os.getpid()}
pathlib.Path(sys.argv[1]).write_text(json.dumps(seen))
print("Sign in:", end="", file=sys.stderr, flush=True)
print(json.dumps({"status": {"token": input() if spec["interactive"] else sys.argv[2]}}))
"""
CONFIG = {"audience": "demo", "retries": 3, "ratio": 0.5, "scopes": ["a", {"deep": True}]}
AS_THE_SERVER = """
import pathlib, sys
from upgate.kube import client, kubeconfig
client.Client(kubeconfig.from_environment(pathlib.Path(sys.argv[1]))).sign_in()
"""


@pytest.fixture
def config(standin, tmp_path):
    def write(**options):
        document = yaml.safe_load(standin.kubeconfig())
        extensions = [{"name": "other", "extension": 1}, {"name": "client.authentication.k8s.io/exec"}]
        extensions[1]["extension"] = CONFIG
        document["clusters"][0]["cluster"] |= {"extensions": extensions, "tls-server-name": "localhost"}
        (tmp_path / "plugin.py").write_text(PLUGIN)
        arguments = ["-S", str(tmp_path / "plugin.py"), str(tmp_path / "seen"), standin.tokens["admin"]]
        document["users"][0]["user"] = {"exec": {"command": sys.executable, "args": arguments, **options}}
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(document))
        return tmp_path / "kubeconfig"

    return write


def seen(tmp_path):
    return json.loads((tmp_path / "seen").read_text())


def on_a_terminal(arguments, typed=""):
    """Run Python with a terminal for its input and errors, and answer the prompt if there is something to type."""
    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, *arguments], stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        if typed:
            assert os.read(ours, 1000) == b"Sign in:"
            os.write(ours, f"{typed}\n".encode())
        process.communicate(timeout=60)
    os.close(ours)
    os.close(theirs)
    return process.returncode


def test_a_plugin_that_asks_for_the_cluster_gets_its_config_with_the_types_kept(config, tmp_path):
    Client(kubeconfig.from_environment(config(provideClusterInfo=True))).sign_in()
    cluster = seen(tmp_path)["spec"]["cluster"]
    assert (cluster["config"], cluster["tls-server-name"]) == (CONFIG, "localhost")
    Client(kubeconfig.from_environment(config())).sign_in()
    assert seen(tmp_path)["spec"] == {"interactive": False}


def test_on_the_server_a_profile_must_allow_the_config(config, tmp_path):
    path, profiles = config(provideClusterInfo=True), tmp_path / "profiles.yaml"
    credentials = kubeconfig.from_environment(path)
    profiles.write_text(suggested := exec_profiles.suggest(credentials, credentials.plugin))
    assert json.loads(kubeconfig.from_text(path.read_text(), profiles=str(profiles)).plugin.cluster_config) == CONFIG
    profiles.write_text(suggested.replace("cluster_config: true", ""))
    with pytest.raises(BadInput) as refusal:
        kubeconfig.from_text(path.read_text(), profiles=str(profiles))
    assert refusal.value.code == "unsafe_kubeconfig"


@pytest.mark.parametrize(("mode", "reads_input"), [("IfAvailable", True), ("Always", True), ("Never", False)])
def test_a_command_on_a_terminal_lets_its_plugin_prompt(config, standin, tmp_path, mode, reads_input):
    command = ["-m", "upgate", "status", "--kubeconfig", config(interactiveMode=mode), "-o", "json"]
    assert on_a_terminal(command, standin.tokens["admin"] if reads_input else "") == 0
    assert (seen(tmp_path)["spec"]["interactive"], seen(tmp_path)["terminals"]) == (reads_input, [reads_input, True])


def test_the_server_never_lends_its_terminal(config, tmp_path):
    assert on_a_terminal(["-c", AS_THE_SERVER, config(interactiveMode="IfAvailable")]) == 0
    assert seen(tmp_path) == {"spec": {"interactive": False}, "terminals": [False, False], "own_session": True}


def test_a_plugin_that_must_prompt_is_not_run_without_a_terminal(config, tmp_path):
    with pytest.raises(ClusterError, match="needs a terminal"):
        Client(kubeconfig.from_environment(config(interactiveMode="Always"))).sign_in()
    assert not (tmp_path / "seen").exists()
    with pytest.raises(BadInput, match="Never, IfAvailable, Always"):
        kubeconfig.from_environment(config(interactiveMode="Sometimes"))


def test_a_credential_that_expires_at_gos_zero_time_states_no_expiry():
    issued = json.dumps({"status": {"token": "issued", "expirationTimestamp": "0001-01-01T00:00:00Z"}})
    client = Client(Credentials(server="https://127.0.0.1", plugin=ExecPlugin(("echo", issued))))
    assert client.bearer_token() == "issued"


def test_a_certificate_that_cannot_be_loaded_is_blamed_on_the_plugin(config, tmp_path):
    path, issued = config(), {"status": {"clientCertificateData": "none", "clientKeyData": "none"}}
    (tmp_path / "plugin.py").write_text(f"print({json.dumps(issued)!r})")
    with pytest.raises(ClusterError, match="gave a certificate or key that cannot be loaded"):
        Client(kubeconfig.from_environment(path)).sign_in()
