"""While the database is away, answer 503 and say so."""

import logging

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from dashboard import database

logger = logging.getLogger(__name__)

MESSAGE = (
    "Upgate cannot reach its database. A decision that you just sent may or may not be recorded: send it again, "
    "and it acts once. Meanwhile clusters carry on as they were, and can be paused by hand."
)


class Outages(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, database.OUTAGES):
            return None
        logger.warning("The database failed a request: %s", error)
        answer = {"status": 503, "headers": {"Retry-After": "2"}}
        if request.path.startswith("/api/"):
            return JsonResponse({"code": "unavailable", "detail": MESSAGE}, **answer)  # type: ignore[arg-type]
        return HttpResponse(render_to_string("503.html", {"message": MESSAGE}), **answer)
