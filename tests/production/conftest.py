from pathlib import Path

import pytest

from upgate.lab.services import Postgres

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server
