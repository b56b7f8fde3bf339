"""Could this cluster go to a version today?"""

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from dashboard import preflight, snapshots
from dashboard.pages.base import Request, page, reporting
from dashboard.pages.clusters import heading
from upgate.gate import Result


class PreflightForm(forms.Form):
    to = forms.CharField(
        max_length=200, label="Target version", widget=forms.TextInput({"list": "offers", "autocomplete": "off"})
    )
    via = forms.CharField(
        max_length=500,
        required=False,
        label="By way of",
        help_text="One release of each minor on the way, oldest first.",
    )


@page()
def check(request: Request, pk: int) -> HttpResponse:
    cluster, context = heading(request, pk)
    form = PreflightForm(request.GET if "to" in request.GET else None)
    if form.is_valid():
        with reporting(form):
            values = form.cleaned_data
            report = preflight.check(cluster, values["to"], values["via"].replace(",", " ").split())
            gates = sorted(report.gates, key=lambda gate: list(Result).index(gate.result))
            context |= {"report": report, "gates": gates, "blockers": [gate.name for gate in gates if gate.blocks]}
    context |= {"form": form, "offers": snapshots.current(cluster).offers}
    return render(request, "cluster/preflight.html", context)
