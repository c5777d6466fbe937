import subprocess
import sys

import pytest

HEAVY = {
    *("aiohttp", "asyncio", "cloudpickle", "multiprocessing", "numpy", "prompt_toolkit", "rich", "sortedcontainers"),
    *("sqlite3", "ssl", "uvloop", "linda.analysis", "linda.engine", "linda.server", "linda.space", "linda.store"),
}


@pytest.mark.parametrize("module", ["linda_client", "linda_shell.command"])
def test_importing_loads_nothing_heavy(module):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert module in loaded
    assert loaded & HEAVY == set()
