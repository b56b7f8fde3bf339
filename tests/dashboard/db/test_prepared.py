from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import Q

from dashboard.db import prepared
from dashboard.models import User

NOON = datetime(2026, 3, 1, 12, microsecond=7, tzinfo=UTC)
ODD = "o'; 100%s"

pytestmark = pytest.mark.django_db


def test_each_call_uses_its_own_arguments_and_the_querys_constants(django_assert_num_queries):
    builds = []

    @prepared.select
    def viewers_between(low, high):
        builds.append(low)
        return User.objects.filter(Q(pk__lte=high) & Q(role="viewer") & Q(pk__gte=low)).order_by("-id")

    a, b, c, d = (User.objects.create(username=name, scope=[{"name": name}], last_login=NOON) for name in "abcd")
    User.objects.filter(pk=b.pk).update(role="admin")
    with django_assert_num_queries(3):
        assert viewers_between(a.pk, c.pk) == [c, a]
        assert [(user.scope, user.last_login) for user in viewers_between(d.pk, d.pk)] == [([{"name": "d"}], NOON)]
        assert viewers_between(a.pk, b.pk) == [a]
    assert len(builds) == 1


@pytest.mark.parametrize("times", [(None, NOON), (NOON, None)])
def test_none_matches_nothing_whichever_call_is_first(times):
    seen_at = prepared.select(lambda at: User.objects.filter(last_login=at))
    User.objects.create(username="never")
    seen = User.objects.create(username="seen", last_login=NOON)
    assert {at: seen_at(at) for at in times} == {None: [], NOON: [seen]}


def test_an_update_matches_text_and_times_exactly():
    @prepared.update
    def move(name, was, to):
        return User.objects.filter(username=name, last_login=was).update(last_login=to, role="admin")

    later = NOON + timedelta(microseconds=1)
    User.objects.bulk_create(User(username=name, last_login=NOON) for name in (ODD, "other"))
    assert [move(ODD, later, NOON), move(ODD, NOON, later), move(ODD, NOON, later)] == [0, 1, 0]
    assert set(User.objects.values_list("username", "last_login", "role")) == {
        (ODD, later, "admin"),
        ("other", NOON, "viewer"),
    }
