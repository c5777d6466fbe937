import pytest

from benchmarks.harness.servers import start_redis
from benchmarks.harness.stage import QUICK, Stage
from tests.rig.programs import require


@pytest.mark.parametrize(
    ("durable", "keeping"), [(False, {"appendonly": "no"}), (True, {"appendonly": "yes", "appendfsync": "always"})]
)
def test_redis_is_as_durable_as_asked_and_only_on_loopback(durable, keeping, tmp_path):
    require("redis-server")
    with Stage(QUICK, tmp_path) as stage:
        settings = start_redis(stage, durable=durable).connect().config_get()
    assert settings.items() >= {"bind": "127.0.0.1", "save": "", **keeping}.items()
