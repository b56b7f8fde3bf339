from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.actions import users
from dashboard.models import User

sign_in = LoginView.as_view(template_name="sign_in.html", extra_context={"has_users": User.objects.exists})
sign_out = LogoutView.as_view()


def by_link(request: HttpRequest) -> HttpResponse:
    user = users.user_of_ticket(request.GET.get("ticket", ""))
    if user is None:
        messages.error(request, "That link has expired or was already used. `upgate user link NAME` prints a new one.")
        return redirect("sign-in")
    login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    return redirect("fleet")
