import pytest

from tests.support.cluster import local_cluster


@pytest.fixture(scope="package")
def two_nodes():
    with local_cluster(1, 1) as cluster:
        yield cluster
