import pytest

from tests.support.cluster import local_cluster, python_without_longnote


@pytest.fixture(scope="package")
def two_nodes(tmp_path_factory):
    with local_cluster(1, 1, python=python_without_longnote(tmp_path_factory.mktemp("image"))) as cluster:
        yield cluster
