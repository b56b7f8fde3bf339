"""An operator called `shop`, whose objects are Widgets, and some releases of it."""

import yaml

from upgate.lab.kinds import Kind
from upgate.lab.nodes import build_node
from upgate.lab.olm import Bundle, SimulatedOlm, SimulatedOlmV1, operator_crd

WIDGET = Kind("example.com/v1", "Widget", "widgets", namespaced=True)
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}

FIRST = operator_crd(WIDGET, size=NUMBER, colour=TEXT)
WIDER = operator_crd(WIDGET, size=NUMBER, colour=TEXT, shape=TEXT)
CAPPED = operator_crd(WIDGET, size=NUMBER | {"maximum": 5}, colour=TEXT)
COLOURLESS = operator_crd(WIDGET, size=NUMBER)


def shop(version, *crds, **options):
    return Bundle("shop", version, crds, **options)


def add_widget(api, name, **spec):
    api.apply(WIDGET.new(name, "default", spec=spec))


def add_node(api):
    api.apply(build_node("node-0", "v1.34.3"))


def with_olm(api, *, max_openshift=None, **options):
    olm = SimulatedOlm(api, **options).install()
    olm.subscribe(shop("1.0.0", FIRST, max_openshift=max_openshift))
    add_widget(api, "small", size=1)
    return olm


def with_olm_v1(api, **options):
    olm = SimulatedOlmV1(api, **options).install()
    olm.extend(shop("1.0.0", FIRST))
    add_widget(api, "small", size=1)
    return olm


def upload(product, *objects):
    return product.api.post("bundles/", {"content": yaml.safe_dump_all(objects)}, status=201)["digest"]
