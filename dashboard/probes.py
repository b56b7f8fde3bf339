"""Routes for a supervisor or a load balancer. They need no sign-in, and say nothing of any cluster."""

from django.http import HttpRequest, HttpResponse


def healthz(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok\n", content_type="text/plain")
