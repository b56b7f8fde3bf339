"""Reading and changing policies, and the rules that result for one cluster."""

from datetime import datetime
from typing import Any

import msgspec
import yaml
from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from dashboard.actions import policies
from dashboard.db import clock
from dashboard.models import Cluster, PolicyLayer, Role
from dashboard.pages import examples
from dashboard.pages.base import Request, page, paged, reporting, text
from dashboard.pages.clusters import heading
from dashboard.pages.fields import code_area, covered_labels_field
from dashboard.pages.voiding import unconfirmed
from dashboard.queries.policies import layers_for, overruled_for, policy_for
from dashboard.security import access
from upgate.policy.layers import merge, read_layer
from upgate.policy.rules import Policy
from upgate.policy.windows import Calendar


class PolicyForm(forms.Form):
    name = forms.CharField(max_length=100)
    labels = covered_labels_field()
    cluster = forms.ModelChoiceField(
        Cluster.objects.none(), required=False, label="Or for one cluster", empty_label="None"
    )
    text = forms.CharField(
        required=False,
        strip=False,
        label="Rules, in YAML",
        widget=code_area(10, placeholder=examples.POLICY),
        help_text="State only what differs from wider policies. Anyone signed in can read it, so put no secret here.",
    )
    changed_at = forms.DateTimeField(required=False, widget=forms.HiddenInput())


@page()
def index(request: Request) -> HttpResponse:
    layers = sorted(access.policies(request.user).select_related("cluster"), key=lambda layer: layer.rank)
    return render(request, "policies/index.html", {"layers": paged(request, layers), "defaults": _yaml(Policy())})


@page()
def detail(request: Request, pk: int) -> HttpResponse:
    layer = access.policies(request.user).get(pk=pk)
    covered = [each for each in access.clusters(request.user).only("name", "labels") if layer.covers(each)]
    covered.sort(key=str)
    context = {"layer": layer, "covered": paged(request, covered)} | _open_periods(merge([read_layer(layer.text)]))
    return render(request, "policies/detail.html", context)


@page(Role.ADMIN)
def edit(request: Request, pk: int | None = None) -> HttpResponse:
    layer = None if pk is None else access.policies(request.user).get(pk=pk)
    form: Any = PolicyForm(
        request.POST or None, initial=_initial(layer) if layer else {"cluster": text(request, "for")}
    )
    form.fields["cluster"].queryset = access.clusters(request.user).order_by("name")
    voiding = None
    if form.is_valid():
        with reporting(form):
            values = form.cleaned_data
            opened: datetime | None = values.pop("changed_at")
            if layer and opened:
                layer.changed_at = opened
            voiding = unconfirmed(request, policies.preview_save(layer, **values))
            if not voiding:
                saved = policies.save_policy(request.actor, layer, **values)
                messages.success(request, f"Saved the policy {saved}.")
                return redirect(saved)
    context = {"form": form, "layer": layer, "voiding": voiding}
    return render(request, "policies/form.html", context | {"defaults": _yaml(Policy()), "windows": examples.WINDOWS})


@page(Role.ADMIN)
def remove(request: Request, pk: int) -> HttpResponse:
    layer = access.policies(request.user).get(pk=pk)
    voiding = unconfirmed(request, policies.preview_removal(layer))
    if voiding or request.method != "POST":
        return render(request, "policies/remove.html", {"layer": layer, "voiding": voiding})
    policies.remove_policy(request.actor, layer)
    messages.success(request, f"Removed the policy {layer}.")
    return redirect("policies")


@page()
def of_cluster(request: Request, pk: int) -> HttpResponse:
    cluster, context = heading(request, pk)
    layers = layers_for(cluster)
    rules = policy_for(cluster, layers)
    context |= {"layers": layers, "rules": _yaml(rules), "requirements": rules.requirements}
    context |= {"overruled": overruled_for(layers)} | _open_periods(rules)
    return render(request, "cluster/policy.html", context)


def _open_periods(rules: Policy) -> dict[str, Any]:
    calendar = Calendar([rules.windows], rules.freezes)
    return {"has_windows": calendar.limits, "periods": calendar.periods(clock.now())}


def _initial(layer: PolicyLayer) -> dict[str, Any]:
    return {
        "name": layer.name,
        "labels": layer.labels,
        "cluster": layer.cluster_id,
        "text": layer.text,
        "changed_at": layer.changed_at.isoformat(),
    }


def _yaml(rules: Policy) -> str:
    return yaml.safe_dump(msgspec.json.decode(msgspec.json.encode(rules)), sort_keys=False, allow_unicode=True)
