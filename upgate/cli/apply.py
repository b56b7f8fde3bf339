"""`upgate apply`: rollouts and policies from files kept in Git."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from upgate.cli import replies
from upgate.cli.remote import Json, Remote, with_remote
from upgate.errors import BadInput

if TYPE_CHECKING:
    from upgate.declarations import PolicyFile

SUFFIXES = (".yaml", ".yml", ".json")


@click.command()
@click.option("-f", "--file", "paths", multiple=True, required=True, help="A file, a folder, or - for standard input.")
@click.option("--dry-run", is_flag=True, help="Check the files and preview the rollouts, and change nothing.")
@with_remote
def apply(remote: Remote, paths: tuple[str, ...], dry_run: bool, output: str) -> None:
    """Add or update policies, and then create rollouts. Applying the same files again changes nothing.

    \b
    Examples:
      upgate apply -f spring.yaml --dry-run
      upgate apply -f policies/ -f spring.yaml
    """
    policies, rollouts = _read(paths)  # A fault in any file stops it before the first change.
    results = []
    try:
        for policy in policies:
            results.append({"kind": "Policy", "name": policy.name, "result": _policy(remote, policy, dry_run)})
        for rollout in rollouts:
            results.append({"kind": "Rollout", "name": rollout["name"], **_rollout(remote, rollout, dry_run)})
    finally:
        if results:
            replies.emit(output, {"results": results}, _lines)


def _read(paths: tuple[str, ...]) -> tuple[list["PolicyFile"], list[Json]]:
    import msgspec

    from upgate import declarations, engine, policy
    from upgate.rollouts import spec

    policies, rollouts = [], []
    for name, data in _files(paths):
        documents = declarations.read(data, name)
        for number, document in enumerate(documents, 1):
            source = f"{name}, document {number}," if len(documents) > 1 else name
            kind = document.get("kind") if isinstance(document, dict) else None
            if kind == "Rollout":
                rollouts.append(json.loads(msgspec.json.encode(spec.parse(document, source))))
            elif kind == "Policy":
                found = policy.convert(document, declarations.PolicyFile, source, "bad_policy")
                rules = engine.read_policy(json.dumps(found.rules), f"{source.rstrip(',')}, under `rules`,")
                policies.append(msgspec.structs.replace(found, rules=rules))
            else:
                raise BadInput(f"{source} needs `kind: Rollout` or `kind: Policy`.")
    if not (policies or rollouts):
        raise BadInput(f"There is no rollout or policy in {', '.join(paths)}.")
    for names in ([each.name for each in policies], [each["name"] for each in rollouts]):
        if twice := [name for name in names if names.count(name) > 1]:
            raise BadInput(f"{twice[0]} is declared twice. Keep one.")
    return policies, rollouts


def _files(paths: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
    for path in map(Path, paths):
        try:
            if str(path) == "-":
                yield "standard input", sys.stdin.buffer.read()
            else:
                found = sorted(each for each in path.rglob("*") if each.suffix in SUFFIXES) if path.is_dir() else [path]
                yield from ((str(each), each.read_bytes()) for each in found)
        except OSError as error:
            raise BadInput(f"Cannot read {error.filename}: {error.strerror}.") from None


def _policy(remote: Remote, policy: "PolicyFile", dry_run: bool) -> str:
    cluster = remote.named("cluster", policy.cluster)["id"] if policy.cluster else None
    wanted = {"name": policy.name, "labels": policy.labels, "cluster": cluster, "rules": policy.rules}
    existing = next((each for each in remote.all("policies/") if each["name"] == policy.name), None)
    if existing and all(existing[key] == value for key, value in wanted.items()):
        return "unchanged"
    if dry_run:
        return "would be changed" if existing else "would be created"
    if existing:
        remote.post(f"policies/{existing['id']}/", wanted, "PATCH")
        return "changed"
    remote.post("policies/", wanted)
    return "created"


def _rollout(remote: Remote, spec: Json, dry_run: bool) -> Json:
    for existing in remote.all("rollouts/", name=spec["name"]):
        if remote.get(f"rollouts/{existing['id']}/")["spec"] == spec:
            return {"result": "unchanged", "id": existing["id"]}
    preview = remote.post("rollouts/preview/", {"spec": spec})
    if dry_run:
        return {"result": "would be created", "preview": preview}
    made = remote.post("rollouts/", {"spec": spec, "evidence": preview["evidence"]})
    return {"result": "created", "id": made["id"], "preview": preview}


def _lines(reply: Any) -> Iterator[str]:
    for each in reply["results"]:
        yield from replies.preview(each["preview"]) if "preview" in each else ()
        yield f"{each['kind'].lower()}/{each['name']} {each['result']}"
