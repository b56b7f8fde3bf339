"""The three ways in: a password, a link, and single sign-on."""

import logging
import time
from datetime import timedelta

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.forms import UsernameField
from django.contrib.auth.views import LogoutView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET

from dashboard.actions import users
from dashboard.models import Role, User
from dashboard.pages.base import text
from dashboard.security import links, oidc, passwords
from dashboard.security.limits import TooMany, address_of
from upgate.errors import UpgateError

logger = logging.getLogger(__name__)

SSO_SESSION = timedelta(hours=12)
"""Groups are read at sign-in, so this bounds how long a session outlives them."""
RESET_WINDOW = timedelta(minutes=15)

sign_out = LogoutView.as_view()


class SignInForm(forms.Form):
    username = UsernameField(max_length=150, widget=forms.TextInput({"autofocus": True}))
    password = forms.CharField(strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"}))


@never_cache
@sensitive_post_parameters()
def sign_in(request: HttpRequest) -> HttpResponse:
    form, refusal = SignInForm(request.POST or None), None
    if form.is_valid():
        try:
            if user := passwords.check(request, form.cleaned_data["username"], form.cleaned_data["password"]):
                _let_in(request, user, "a password")
                return redirect(_next(request))
            form.add_error(None, "That name and password do not match. An admin can give you a sign-in link.")
        except TooMany as error:
            refusal = error
            form.add_error(None, error.message)
    context = {"form": form, "next": _next(request), "sso": settings.OIDC, "has_users": User.objects.exists()}
    response = render(request, "sign_in.html", context, status=429 if refusal else 200)
    if refusal:
        response["Retry-After"] = refusal.headers["Retry-After"]
    return response


@never_cache
@require_GET
def by_link(request: HttpRequest) -> HttpResponse:
    redeemed = links.redeem(request.GET.get("ticket", ""))
    if redeemed is None:
        return _turn_back(request, "That link has expired or was already used. Ask an admin for a new one.")
    user, once = redeemed
    _let_in(request, user, "a link")
    if once:
        request.session["may_reset_until"] = time.time() + RESET_WINDOW.total_seconds()
        advice = 'That link is now used up. To sign in next time, <a class="strong" href="{}">set your password</a>.'
        messages.success(request, format_html(advice, reverse("password")))
    return redirect("fleet")


def came_by_link(request: HttpRequest) -> bool:
    return bool(request.session.get("may_reset_until", 0) > time.time())


@never_cache
@require_GET
def by_provider(request: HttpRequest) -> HttpResponse:
    if not settings.OIDC:
        return _turn_back(request, "Single sign-on is not set up here.")
    request.session["after_sso"] = _next(request)
    try:
        return oidc.begin(settings.OIDC, request)
    except UpgateError as error:
        return _turn_back(request, error.message)


@never_cache
@require_GET
def from_provider(request: HttpRequest) -> HttpResponse:
    if not settings.OIDC or "after_sso" not in request.session:
        return _turn_back(request, "That sign-in did not begin in this browser, or at this address. Try again.")
    destination = request.session.pop("after_sso")
    try:
        person = oidc.finish(settings.OIDC, request)
        rights = settings.OIDC.rights(person.groups)
        user = users.admit(person.identity, person.name, (Role(rights[0]), rights[1]) if rights else None)
    except UpgateError as error:
        return _turn_back(request, error.message)
    _let_in(request, user, "single sign-on")
    request.session.set_expiry(SSO_SESSION)
    return redirect(destination)


def _let_in(request: HttpRequest, user: User, how: str) -> None:
    login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    logger.info("%s signed in with %s from %s", user, how, address_of(request))


def _turn_back(request: HttpRequest, message: str) -> HttpResponse:
    messages.error(request, message)
    return redirect("sign-in")


def _next(request: HttpRequest) -> str:
    address = text(request, "next")
    own = url_has_allowed_host_and_scheme(address, {request.get_host()}, request.is_secure())
    return address if own and "/" in address and len(address) < 2000 else "/"
