"""Operators' releases, as a catalog holds them."""

import base64
import gzip
import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import yaml

from upgate.lab.crds import permissive_crd
from upgate.lab.kinds import CONFIG_MAP, Kind, Object
from upgate.lab.objects import digest, name_of

CSV = Kind("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "clusterserviceversions", namespaced=True)


def operator_crd(kind: Kind, required: Sequence[str] = (), **fields: Object) -> Object:
    """A CRD whose `spec` has these fields."""
    crd = permissive_crd(kind, status=False)
    spec = {"type": "object", "properties": fields} | ({"required": list(required)} if required else {})
    crd["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return crd


def schemas_of(crd: Object) -> dict[str, Object]:
    return {each["name"]: each["schema"]["openAPIV3Schema"] for each in crd["spec"]["versions"] if each["served"]}


@dataclass(frozen=True)
class Bundle:
    package: str
    version: str
    crds: Sequence[Object] = ()
    _: KW_ONLY
    max_openshift: str | None = None  # As JSON text: `4.20` is a number, and `"4.20"` a string.
    starts: bool = True  # Whether its Deployment becomes available.
    packing: Literal["gzip", "plain", "inline"] = "gzip"  # How an InstallPlan carries it.

    @property
    def name(self) -> str:
        return f"{self.package}.v{self.version}"

    @property
    def properties(self) -> str:
        listed = [json.dumps({"type": "olm.package", "value": {"packageName": self.package, "version": self.version}})]
        if self.max_openshift is not None:
            listed.append(f'{{"type": "olm.maxOpenShiftVersion", "value": {self.max_openshift}}}')
        return f'{{"properties": [{", ".join(listed)}]}}'

    def csv(self, namespace: str | None = None, replaces: str = "") -> Object:
        spec = {"displayName": self.package, "version": self.version, "install": {"strategy": "deployment"}}
        annotations = {"operatorframework.io/properties": self.properties}
        return CSV.new(self.name, namespace, annotations=annotations, spec=spec | {"replaces": replaces})

    def files(self) -> dict[str, str]:
        """Their names say nothing of what they hold."""
        return {f"{digest(name_of(obj))[:10]}.yaml": yaml.safe_dump(obj) for obj in (self.csv(), *self.crds)}

    def config_map(self, namespace: str) -> Object:
        name = digest(self.name)[:63]
        if self.packing != "gzip":
            return CONFIG_MAP.new(name, namespace, data=self.files())
        packed = {
            key: base64.b64encode(base64.b64encode(gzip.compress(text.encode(), mtime=0))).decode()
            for key, text in self.files().items()
        }
        return CONFIG_MAP.new(name, namespace, annotations={"olm.contentEncoding": "gzip+base64"}, binaryData=packed)
