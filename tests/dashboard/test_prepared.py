from django.db.models import Q

from dashboard.models import User
from dashboard.prepared import prepared


def test_each_call_uses_its_own_ids_and_the_querys_constants(db):
    builds = []

    @prepared
    def viewers_between(low, high):
        builds.append(low)
        return User.objects.filter(Q(pk__lte=high) & Q(role="viewer") & Q(pk__gte=low)).order_by("-id")

    a, b, c, d = (User.objects.create(username=name, scope=[{"name": name}]) for name in "abcd")
    User.objects.filter(pk=b.pk).update(role="admin")
    assert viewers_between(a.pk, c.pk) == [c, a]
    assert [user.scope for user in viewers_between(d.pk, d.pk)] == [[{"name": "d"}]]
    assert len(builds) == 1
