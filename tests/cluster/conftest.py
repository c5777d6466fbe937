import pytest

from tests.rig.postgres import Cluster


@pytest.fixture(scope="module")
def pair(postgres):
    with Cluster(postgres) as cluster:
        cluster.await_roster(cluster.add(), cluster.add())
        yield cluster
        assert not [node.stderr for node in cluster.nodes if "Traceback" in node.stderr]
