"""The answer to a request that failed. While the database is away it is a 503 that says so."""

import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults

from dashboard import database

MESSAGE = (
    "Upgate cannot reach its database. A decision that you just sent may or may not be recorded: send it again, "
    "and it acts once. Meanwhile clusters carry on as they were, and can be paused by hand."
)


def server_error(request: HttpRequest) -> HttpResponse:
    if not isinstance(sys.exception(), database.OUTAGES):
        return defaults.server_error(request)
    headers = {"Retry-After": "2"}
    if request.path.startswith("/api/"):
        return JsonResponse({"code": "unavailable", "detail": MESSAGE}, status=503, headers=headers)
    return HttpResponse(render_to_string("503.html", {"message": MESSAGE}), status=503, headers=headers)
