import os
import pty
import subprocess
import sys

from click.testing import CliRunner

from upgate.cli import main
from upgate.lab.standin import Fault


def test_a_shell_completes_commands_and_options():
    assert "_UPGATE_COMPLETE=zsh_complete" in CliRunner().invoke(main, ["completion", "zsh"]).stdout
    for words, expected in (("upgate stat", "plain,status"), ("upgate status --kube", "plain,--kubeconfig")):
        asking = {"_UPGATE_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert CliRunner().invoke(main, env=asking, prog_name="upgate").stdout.split() == [expected]


def test_a_slow_cluster_shows_progress_on_a_terminal(standin, tmp_path):
    (tmp_path / "kubeconfig").write_text(standin.kubeconfig())
    stall = standin.inject(Fault(stall=True))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "upgate", "status", "--kubeconfig", tmp_path / "kubeconfig", "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs) as process:
        shown = os.read(ours, 1000).decode()
        stall.lift()
        assert process.stdout.read().startswith(b'{"clusters":')
    os.close(ours)
    os.close(theirs)
    assert "Reading the cluster…" in shown
