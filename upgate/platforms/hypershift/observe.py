"""A management cluster's objects into one snapshot for each hosted cluster."""

import logging
import re
from collections.abc import Iterator
from datetime import datetime

from upgate import versions
from upgate.errors import UpgateError
from upgate.kube.core import NODES
from upgate.kube.objects import ManagedMetadata, reference
from upgate.look import Brief, Look, Sighting
from upgate.platforms.hypershift import control_plane, findings, guests, inventory, nodes, pausing
from upgate.platforms.hypershift.facts import Facts, PoolFacts
from upgate.platforms.hypershift.guests import Guest
from upgate.platforms.hypershift.inventory import Hosted
from upgate.platforms.hypershift.objects import (
    CLUSTER_API_PAUSED,
    CURRENT_CONFIG,
    HOSTED_CLUSTERS,
    MACHINE_DEPLOYMENTS,
    MACHINE_SETS,
    MACHINES,
    NODE_POOLS,
    POOL_LABEL,
    TARGET_CONFIG,
    Envelope,
    HostedCluster,
    NodePool,
)
from upgate.platforms.hypershift.tracing import Tracer
from upgate.platforms.ocp.updates import offers
from upgate.platforms.pools import nodes_allowed, summarise_pool
from upgate.snapshot import Assessment, Finding, Level, Node, Phase, Pool, Role, SecretKey, Snapshot

logger = logging.getLogger(__name__)

NO_POOL = "(no pool)"
GUEST_MIRRORS_SINCE = (4, 18)

_TARGET_VERSION = re.compile(r"Target version: ([0-9]\S*[0-9])")
_UPGRADED = re.compile(r"Upgraded: ([0-9]{1,6})\b")


def observe(look: Look) -> Iterator[Sighting]:
    clusters = inventory.take(look)
    briefs = [look.brief(hosted.key) for hosted in clusters]
    guests.prefetch(briefs)
    for hosted, brief in zip(clusters, briefs, strict=True):
        guest = guests.reach(hosted, brief, look.source)
        try:
            snapshot = _snapshot(hosted, guest, brief, look)
        except UpgateError as error:
            snapshot = _unreadable(hosted, guest, error.message)
        except Exception:  # One odd cluster must not blind us to its neighbours.
            logger.exception("Observing the hosted cluster %s crashed", hosted.key)
            snapshot = _unreadable(hosted, guest, "Reading this hosted cluster crashed, which is a fault in Upgate.")
        yield Sighting(snapshot, guest.own, guest=True)


def _blank(hosted: Hosted, guest: Guest) -> Snapshot:
    gaps = hosted.gaps | ({NODES.title: guest.gap} if guest.gap else {})
    return Snapshot(name=hosted.name, platform="hypershift", key=hosted.key, gaps=gaps)


def _unreadable(hosted: Hosted, guest: Guest, why: str) -> Snapshot:
    snapshot = _blank(hosted, guest)
    snapshot.gaps[Facts.key] = why
    snapshot.findings.append(_odd(reference(HOSTED_CLUSTERS.kind, hosted.name, hosted.namespace), why))
    return snapshot


def _odd(name: str, why: str) -> Finding:
    return Finding(id="object-unreadable", level=Level.ERROR, message=why, objects=[name])


def _snapshot(hosted: Hosted, guest: Guest, brief: Brief, look: Look) -> Snapshot:
    snapshot = _blank(hosted, guest)
    if hosted.cluster is None:
        snapshot.gaps[HOSTED_CLUSTERS.title] = f"The saved files hold no HostedCluster {hosted.name}."
    envelope = hosted.cluster or Envelope(metadata=ManagedMetadata(name=hosted.name, namespace=hosted.namespace))
    source = envelope.open(HostedCluster)
    facts = Facts(cluster=control_plane.facts(source))
    cluster = facts.cluster
    cluster_pauses = pausing.observe(cluster, source.metadata, brief.previous, look.now)
    snapshot.control_plane = control_plane.assess(source, cluster, look.now)
    if source.status.kubeconfig and source.status.kubeconfig.name:
        snapshot.guest_secret = SecretKey(hosted.namespace, source.status.kubeconfig.name, "kubeconfig")

    running = versions.try_parse(cluster.completed_version)
    tracer = Tracer(
        management=look.source,
        namespace=hosted.control_plane_namespace,
        scope=hosted.scope,
        guest=guest.configs,
        no_guest=guest.gap,
        mirrors="NodeTuning" not in source.spec.capabilities.disabled,
        reaches_guest=running is None or running.series >= GUEST_MIRRORS_SINCE,
    )
    earlier = brief.previous.find(Facts) if brief.previous else None
    for item in sorted(hosted.pools, key=lambda each: each.metadata.name):
        try:
            pool = item.open(NodePool)
        except UpgateError as error:
            facts.odd_pools[item.metadata.name] = error.message
            name = reference(NODE_POOLS.kind, item.metadata.name, hosted.namespace)
            snapshot.findings.append(_odd(name, error.message))
            continue
        state = facts.pools[pool.name] = _pool_facts(pool, source)
        own_pauses = pausing.observe(state, pool.metadata, brief.previous, look.now)
        state.chains, state.sources = tracer.trace(pool)
        members = _members(pool, state, hosted, guest, look.now)
        _time_disagreement(state, members, hosted, earlier, look.now)
        summary = _summary(pool, state, members, cluster.desired_version)
        summary.pauses = own_pauses + cluster_pauses
        snapshot.pools.append(summary)
    if strays := [nodes.stray(each) for each in guest.nodes if each.metadata.labels.get(POOL_LABEL) not in facts.pools]:
        snapshot.pools.append(summarise_pool(NO_POOL, Role.WORKER, strays))
        snapshot.pools[-1].assessment = Assessment.EXCLUDED

    snapshot.version = versions.lowest([snapshot.control_plane.version, *(pool.version for pool in snapshot.pools)])
    snapshot.target_version = versions.highest(
        [
            cluster.requested_version,
            None if cluster.finished else cluster.desired_version,
            *(pool.asked_version for pool in facts.pools.values() if pool.asked_version != pool.version),
        ]
    )
    snapshot.offers = offers(cluster.updates)
    snapshot.findings += findings.find(snapshot, facts, brief.previous, look.now)
    snapshot.keep(facts)
    return snapshot


def _pool_facts(pool: NodePool, cluster: HostedCluster) -> PoolFacts:
    spec, management = pool.spec, pool.spec.management
    state = PoolFacts(
        kind=NODE_POOLS.kind,
        namespace=pool.metadata.namespace,
        name=pool.name,
        generation=pool.metadata.generation,
        conditions=pool.status.conditions,
        image=spec.release.image,
        asked_version=control_plane.version_of(spec.release.image, cluster),
        paused_until=spec.paused_until,
        in_place=management.upgrade_type == "InPlace",
        on_delete=management.upgrade_type != "InPlace" and management.replace.strategy == "OnDelete",
        unmanaged=spec.platform.type == "None",
        version=pool.status.version or None,
        ready=pool.status.replicas,
    )
    if state.asked_version is None and (updating := state.fresh("UpdatingVersion")):
        if match := _TARGET_VERSION.search(updating.message):
            state.asked_version = match[1]
        elif updating.status == "False" and not state.failure:
            state.asked_version = state.version
    return state


def _members(pool: NodePool, state: PoolFacts, hosted: Hosted, guest: Guest, now: datetime) -> list[Node]:
    """The pool's nodes. Fills in what they and their Cluster API objects add to its facts."""
    group = (hosted.sets if state.in_place else hosted.deployments).get(pool.name)
    notes = group.metadata.annotations if group else {}
    machines = hosted.machines.get(pool.name, [])
    members = nodes.Members(state, group, pool.status.nodes_info.node_versions, now)
    if state.in_place:
        started = state.updating and not state.paused and not state.halted
        state.rolling = notes[TARGET_CONFIG] != notes.get(CURRENT_CONFIG) if TARGET_CONFIG in notes else started
        state.pause_reached = MACHINE_SETS.title not in hosted.gaps and not state.halted
    else:
        state.rolling = any(map(members.outdated, machines))
        in_view = not {MACHINE_DEPLOYMENTS.title, MACHINES.title} & hosted.gaps.keys()
        state.pause_reached = in_view and (group is None or CLUSTER_API_PAUSED in notes)
    state.pause_reached |= state.unmanaged

    found = members.nodes(machines, [each for each in guest.nodes if each.metadata.labels.get(POOL_LABEL) == pool.name])
    if found:
        state.total, state.behind = len(found), sum(node.phase is not Phase.UPDATED for node in found)
    else:
        state.total = pool.status.replicas if pool.spec.replicas is None else pool.spec.replicas
        state.behind = max(0, state.total - _reported_as_updated(pool, state))
    return found


def _reported_as_updated(pool: NodePool, state: PoolFacts) -> int:
    """With no node in view. `status.replicas` is no help, for it counts available machines of any version."""
    if not (state.updating or state.rolling or state.failure):
        return state.total
    counts = [int(match[1]) for each in state.conditions if (match := _UPGRADED.search(each.message))]
    if counts or state.asked_version == state.version:
        return min(counts, default=0)
    reported = pool.status.nodes_info.node_versions
    return sum(each.ready_node_count for each in reported if each.ocp_version == state.asked_version)


def _time_disagreement(
    state: PoolFacts, members: list[Node], hosted: Hosted, earlier: Facts | None, now: datetime
) -> None:
    if not members or state.behind or state.paused or not state.updating:
        return
    if state.status("UpdatingPlatformMachineTemplate") == "True":  # No Machine shows whether it has that change.
        return
    before = earlier.pools.get(state.name) if earlier else None
    changes = [each.last_transition_time for each in state.having("True", "UpdatingVersion", "UpdatingConfig")]
    births = [machine.metadata.creation_timestamp for machine in hosted.machines.get(state.name, [])]
    estimate = max(filter(None, changes + births), default=None) if births else None
    state.nodes_done_since = (before.nodes_done_since or now) if before else estimate


def _summary(pool: NodePool, state: PoolFacts, members: list[Node], cluster_version: str) -> Pool:
    """On a page, `updated` also means level with the control plane."""

    def trails(version: str | None) -> bool:
        return bool(version and versions.try_parse(cluster_version)) and not versions.at_least(version, cluster_version)

    for node in members:
        if node.phase is Phase.UPDATED and trails(node.version):
            node.phase = Phase.PAUSED if state.paused else Phase.PENDING
            nodes.assess(node, node.message if node.assessment is Assessment.DEGRADED else "")
    summary = summarise_pool(pool.name, Role.WORKER, members)
    summary.object = state.object
    summary.version = summary.version or state.version
    if state.in_place and members:
        summary.max_unavailable = nodes_allowed(pool.spec.management.in_place.max_unavailable, state.total)
    if not members and state.total:
        summary.total = state.total
        summary.updated = 0 if trails(state.asked_version) or not state.version else state.total - state.behind
        waiting = Assessment.EXCLUDED if state.paused else Assessment.PENDING
        summary.assessment = Assessment.COMPLETED if summary.updated == summary.total else waiting
    if state.failure:
        summary.assessment = Assessment.DEGRADED
    elif state.moving and summary.assessment in (Assessment.PENDING, Assessment.EXCLUDED):
        summary.assessment = Assessment.PROGRESSING
    elif not state.conditions and not members and not state.version:
        summary.assessment = Assessment.EMPTY if pool.spec.replicas == 0 else Assessment.UNKNOWN
    return summary
