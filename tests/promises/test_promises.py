"""A few runs of the state machine. `python -m benchmarks.promises` makes many."""

import pytest

from tests.promises.machine import run


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_promises_are_kept(transactional_db, seed):
    counts = run(seed, moves=350)

    seen = [what for kind, what in counts if kind == "seen"]
    assert any("starts of" in what for what in seen), seen
    assert counts["seen", "holds released"], seen
