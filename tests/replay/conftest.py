import pytest


@pytest.fixture(scope="session")
def recordings(reference_data):
    """The folder of recordings of real controllers, which is not part of this repository."""
    folder = reference_data.parent / "recordings"
    if not folder.is_dir():
        pytest.skip("There is no folder named recordings beside UPGATE_REFERENCE_DATA")
    return folder
