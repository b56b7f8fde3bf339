"""OLM v0: Subscriptions, InstallPlans and ClusterServiceVersions."""

import json
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Self

from upgate.lab.api import Api, ApiError
from upgate.lab.crds import crds_for
from upgate.lab.kinds import Kind, Object
from upgate.lab.objects import condition, digest, labels_of, name_of, timestamp
from upgate.lab.olm import checks
from upgate.lab.olm.catalog import CSV, Bundle
from upgate.lab.openshift import SimulatedOpenShift, faults

SUBSCRIPTION = Kind(CSV.api_version, "Subscription", "subscriptions", namespaced=True)
INSTALL_PLAN = Kind(CSV.api_version, "InstallPlan", "installplans", namespaced=True)
CATALOG, CATALOG_NAMESPACE = "lab-operators", "openshift-marketplace"
NAMESPACE = "operators"
_COPIED = "olm.copiedFrom"


@dataclass(eq=False)
class SimulatedOlm:
    """Each release of a package replaces the one published before it."""

    api: Api = field(repr=False)
    _: KW_ONLY
    openshift: SimulatedOpenShift | None = None  # To report `Upgradeable=False` on.
    crds: Path | None = None
    _catalog: dict[str, Bundle] = field(default_factory=dict, init=False)
    _obstacle: faults.Fault | None = field(default=None, init=False)

    def install(self) -> Self:
        self.api = self.api.acting_as("catalog-operator")
        self.api.install_crds(crds_for([SUBSCRIPTION, INSTALL_PLAN, CSV], self.crds))
        self.api.ensure_namespace(CATALOG_NAMESPACE)
        return self

    def subscribe(self, bundle: Bundle, namespace: str = NAMESPACE, *, manual: bool = True) -> None:
        """An operator that is already installed and running, with a copy of its CSV in `default`."""
        self._catalog[bundle.name] = bundle
        self.api.ensure_namespace(namespace)
        self.api.install_crds(bundle.crds)
        self.api.apply(bundle.csv(namespace) | {"status": {"phase": "Succeeded", "reason": "InstallSucceeded"}})
        self._copy(bundle, namespace)
        spec = {"name": bundle.package, "channel": "stable", "source": CATALOG, "sourceNamespace": CATALOG_NAMESPACE}
        spec["installPlanApproval"] = "Manual" if manual else "Automatic"
        status = {"installedCSV": bundle.name, "currentCSV": bundle.name, "state": "AtLatestKnown"}
        status["lastUpdated"] = timestamp()
        self.api.apply(SUBSCRIPTION.new(bundle.package, namespace, spec=spec, status=status))
        self._report_limits()

    def publish(self, *bundles: Bundle) -> None:
        self._catalog |= {bundle.name: bundle for bundle in bundles}
        self.tick()

    def installed(self, package: str, namespace: str = NAMESPACE) -> str:
        return str(self.api.get(SUBSCRIPTION, package, namespace)["status"]["installedCSV"])

    def plans(self, namespace: str = NAMESPACE) -> list[Object]:
        return sorted(self.api.list(INSTALL_PLAN, namespace), key=lambda plan: plan["spec"]["generation"])

    def tick(self) -> None:
        # Effects come before their causes, so that each link of the chain takes a tick and can be seen.
        for csv in self.api.list(CSV, labels=f"!{_COPIED}"):
            self._start(csv)
        for plan in self.api.list(INSTALL_PLAN):
            self._execute(plan)
        subscriptions = self.api.list(SUBSCRIPTION)
        for namespace in sorted({each["metadata"]["namespace"] for each in subscriptions}):
            self._resolve(namespace, [each for each in subscriptions if each["metadata"]["namespace"] == namespace])
        self._report_limits()

    def _resolve(self, namespace: str, subscriptions: list[Object]) -> None:
        """One plan for all that can move in the namespace. One manual Subscription makes it manual."""
        moves = {}
        for each in subscriptions:
            status = each["status"]
            if status["currentCSV"] != status["installedCSV"] and self.api.find(CSV, status["currentCSV"], namespace):
                self._set(each, installedCSV=status["currentCSV"], state="AtLatestKnown")
                return
            if following := self._after(status["installedCSV"]):
                moves[following.name] = each
        plans = self.plans(namespace)
        running = all(each["status"]["phase"] == "Succeeded" for each in self.api.list(CSV, namespace))
        if not (moves and running) or (plans and plans[-1]["spec"]["clusterServiceVersionNames"] == sorted(moves)):
            return
        manual = any(each["spec"]["installPlanApproval"] == "Manual" for each in subscriptions)
        spec: Object = {"approval": "Manual" if manual else "Automatic", "approved": not manual}
        spec |= {"clusterServiceVersionNames": sorted(moves), "generation": len(plans) + 1}
        status = {
            "phase": "RequiresApproval" if manual else "Installing",
            "catalogSources": [CATALOG],
            "plan": [step for name in moves for step in self._steps(self._catalog[name])],
            "bundleLookups": [self._lookup(name, each["status"]["installedCSV"]) for name, each in moves.items()],
        }
        name = f"install-{digest(self.api.revision())[:5]}"
        self.api.apply(INSTALL_PLAN.new(name, namespace, spec=spec, status=status))
        for csv, each in moves.items():
            self._set(
                each, currentCSV=csv, state="UpgradePending", installPlanRef={"name": name, "namespace": namespace}
            )

    def _after(self, installed: str) -> Bundle | None:
        releases = [each for each in self._catalog.values() if each.package == self._catalog[installed].package]
        return next(iter(releases[releases.index(self._catalog[installed]) + 1 :]), None)

    def _lookup(self, name: str, replaces: str) -> Object:
        lookup = {"identifier": name, "path": f"registry.example/{name}", "replaces": replaces}
        source = {"name": CATALOG, "namespace": CATALOG_NAMESPACE}
        return lookup | {"catalogSourceRef": source, "properties": self._catalog[name].properties}

    def _steps(self, bundle: Bundle) -> list[Object]:
        stored = self.api.apply(bundle.config_map(CATALOG_NAMESPACE))
        pointer = {"kind": "ConfigMap", "name": name_of(stored), "namespace": CATALOG_NAMESPACE}
        pointer |= {"catalogSourceName": CATALOG, "catalogSourceNamespace": CATALOG_NAMESPACE}
        steps = []
        for obj in (bundle.csv(), *bundle.crds):
            group, _, version = obj["apiVersion"].partition("/")
            resource = {"group": group, "version": version, "kind": obj["kind"], "name": name_of(obj)}
            resource |= {"sourceName": CATALOG, "sourceNamespace": CATALOG_NAMESPACE}
            resource["manifest"] = json.dumps(obj if bundle.packing == "inline" else pointer)
            steps.append({"resolving": bundle.name, "resource": resource, "status": "Unknown"})
        return steps

    def _execute(self, plan: Object) -> None:
        status = plan["status"]
        if status["phase"] == "RequiresApproval" and plan["spec"]["approved"]:
            try:
                self.api.put(plan | {"status": status | {"phase": "Installing"}}, subresource="status")
            except ApiError as error:  # The approval may have been withdrawn since it was read.
                if error.reason != "Conflict":
                    raise
        elif status["phase"] == "Installing":  # Whatever `approved` says by now.
            replaces = {lookup["identifier"]: lookup["replaces"] for lookup in status["bundleLookups"]}
            crds = [crd for name in replaces for crd in self._catalog[name].crds]
            if fault := next((fault for crd in crds for fault in checks.after_approval(self.api, crd)), None):
                self._set(
                    plan, phase="Failed", conditions=[condition("Installed", False, "InstallComponentFailed", fault)]
                )
                return
            self.api.install_crds(crds)
            for name, old in replaces.items():
                csv = self._catalog[name].csv(plan["metadata"]["namespace"], old)
                self.api.apply(csv | {"status": {"phase": "Installing", "message": "waiting for the deployment"}})
            self._set(plan, phase="Complete", conditions=[condition("Installed", True)])

    def _start(self, csv: Object) -> None:
        if csv["status"]["phase"] != "Installing":
            return
        bundle, namespace = self._catalog[name_of(csv)], csv["metadata"]["namespace"]
        if not bundle.starts:
            message = "install failed: the deployment exceeded its progress deadline"
            self._set(csv, phase="Failed", reason="InstallCheckFailed", message=message)
            return
        self._set(csv, phase="Succeeded", reason="InstallSucceeded", message="install strategy completed")
        for place in (namespace, "default"):
            self.api.delete(CSV, csv["spec"]["replaces"], place, missing_ok=True)
        self._copy(bundle, namespace)

    def _copy(self, bundle: Bundle, namespace: str) -> None:
        copy: Object = bundle.csv("default") | {"status": {"phase": "Succeeded", "reason": "Copied"}}
        copy["metadata"]["labels"] = {_COPIED: namespace}
        self.api.apply(copy)

    def _report_limits(self) -> None:
        if self.openshift is None:
            return
        minor = int(self.openshift.history()[0][0].split(".")[1])
        names = [
            name_of(csv)
            for csv in self.api.list(CSV)
            if (highest := self._catalog[name_of(csv)].max_openshift) and _COPIED not in labels_of(csv)
            if int(highest.strip('"').split(".")[1]) <= minor
        ]
        message = f"ClusterServiceVersions blocking minor version upgrades to 4.{minor + 1}: {', '.join(names)}"
        obstacle = faults.NotUpgradeableOperator("operator-lifecycle-manager", message) if names else None
        if obstacle != self._obstacle:
            if self._obstacle:
                self.openshift.clear(self._obstacle)
            self._obstacle = obstacle and self.openshift.inject(obstacle)

    def _set(self, obj: Object, **status: object) -> None:
        self.api.set_status(obj, obj["status"] | status)
