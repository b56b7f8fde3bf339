"""Kubernetes versions as providers spell them, and the version-skew policy."""

from upgate import versions


def compare(ours: str | None, theirs: str | None) -> int | None:
    """Negative, zero or positive, by what both state: `1.36` and `v1.36.3-eks-cb19647` each equal `v1.36.3`."""
    left, right = versions.try_parse(ours), versions.try_parse(theirs)
    if left is None or right is None:
        return None
    depth = len(left) if len(left.build) == len(right.build) else len(left) - 1
    if names_only_minor(ours) or names_only_minor(theirs):
        depth = len(left.series)
    return (left[:depth] > right[:depth]) - (left[:depth] < right[:depth])


def same(ours: str | None, theirs: str | None) -> bool:
    return compare(ours, theirs) == 0


def behind(ours: str | None, theirs: str | None) -> bool:
    """False when either is unknown."""
    return compare(ours, theirs) == -1


def reached(ours: str | None, theirs: str | None) -> bool:
    """False when either is unknown."""
    return compare(ours, theirs) in (0, 1)


def names_only_minor(version: str | None) -> bool:
    return (version or "").count(".") == 1


def minor(version: str | None) -> str:
    return "{}.{}".format(*versions.parse(version).series)


def minors_between(older: str | None, newer: str | None) -> int:
    low, high = versions.parse(older), versions.parse(newer)
    return high.minor - low.minor + 1000 * (high.major - low.major)


def allowed_lag(kubelet: str | None) -> int:
    return 3 if versions.parse(kubelet).series >= (1, 25) else 2


def too_old(kubelet: str | None, api_server: str | None) -> bool:
    return minors_between(kubelet, api_server) > allowed_lag(kubelet)


def too_new(kubelet: str | None, api_server: str | None) -> bool:
    return minors_between(kubelet, api_server) < 0
