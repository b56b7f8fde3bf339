"""How OpenShift numbers its releases, and names their channels and images."""

import re

from upgate import versions

CHANNEL = re.compile(r"([a-z]+)-([0-9]+\.[0-9]+)")
_TAG = re.compile(r":([0-9]+\.[0-9]+\.[0-9]+(?:-(?:ec|fc|rc)\.[0-9]+)?)(?:-(?:multi|x86_64|aarch64|ppc64le|s390x))?$")
_MINORS_OF_4 = 23
_KUBERNETES_MINOR_AT_4_0 = 13


def minors_between(older: str | None, newer: str | None) -> int:
    """5.0 follows 4.22."""
    low, high = versions.parse(older), versions.parse(newer)
    return high.minor - low.minor + _MINORS_OF_4 * (high.major - low.major)


def has_extended_support(version: str | None) -> bool:
    return minors_between("4.0", version) % 2 == 0


def kubernetes_release(version: str | None) -> tuple[int, int] | None:
    """Of an OpenShift version: 4.16 is 1.29. A Kubernetes version gives its own."""
    parsed = versions.try_parse(version)
    if parsed is None or parsed.major < 4:
        return parsed.series if parsed else None
    return 1, _KUBERNETES_MINOR_AT_4_0 + minors_between("4.0", version)


def channel_reaching(version: str, channel: str) -> str:
    """This channel where it reaches that far, or is not one of Red Hat's. Otherwise its stream's for that minor."""
    match = CHANNEL.fullmatch(channel)
    if not match or minors_between(match[2], version) <= 0:
        return channel
    stream = "stable" if match[1] == "eus" and not has_extended_support(version) else match[1]
    return "{}-{}.{}".format(stream, *versions.parse(version).series)


def version_in_tag(image: str) -> str | None:
    match = _TAG.search(image)
    return match[1] if match else None
