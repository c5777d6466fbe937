"""The examples that do a whole job, and the demo."""

import re
import signal
import sys
from importlib.util import find_spec
from urllib.request import urlopen

import numpy as np
import pytest

from linda_client import connect
from tests.examples.test_examples import run
from tests.rig.programs import ROOT, Process, missing, unix_only


def exact_plate(size, step):
    """What 300 steps of the sweep's simulation come to, by Fourier transform."""
    wave = 2 * np.cos(2 * np.pi * np.arange(size) / size) - 2
    plate = np.fft.ifft2((1 + step * np.add.outer(wave, wave)) ** 300).real
    return np.fft.fftshift(plate)


def test_the_sweep_records_each_run_once_and_a_second_one_does_only_what_is_missing(server):
    with connect(server.url) as client:
        lines, stderr = run("sweep.py", env={"LINDA_URL": server.url})
        again, _ = run("sweep.py", env={"LINDA_URL": server.url})
        results = client.space("sweep").rd_many("result", ...)
        assert client.space("sweep").evals() == []
        client.space("sweep").drop()

    steps = [0.05, 0.1, 0.15, 0.2, 0.25]
    assert sorted(result[1:3] for result in results) == [(size, step) for size in (16, 32, 64) for step in steps]
    for _, size, step, plate in results:
        assert plate == pytest.approx(exact_plate(size, step), abs=1e-12)
    assert (lines[0], again[0]) == ("18 runs to do", "3 runs to do")
    failures = re.findall(r"size (\d+), step 2.00 failed:\nTraceback.*?in simulate.*?\n(\w+):", "\n".join(lines), re.S)
    assert failures == [(size, "FloatingPointError") for size in ("16", "32", "64")]
    assert re.fullmatch(r"evaluator \d+ ended with status -?\d+; starting another\n", stderr)


def test_the_grid_search_survives_a_kill_and_gives_what_a_serial_one_does():
    if not find_spec("sklearn"):
        missing("scikit-learn")
    lines, _ = run("grid_search.py", "--megabytes", 3)
    assert (lines[0], lines[2]) == ("processes killed: 1", "the same as a serial search: True")


def test_the_sweep_says_how_to_get_numpy(tmp_path):
    (tmp_path / "numpy.py").write_text("raise ModuleNotFoundError('numpy')")
    lines, stderr = run("sweep.py", env={"PYTHONPATH": str(tmp_path)}, status=1)
    assert (lines, stderr) == ([], f"This example needs NumPy. To get it: {sys.executable} -m pip install numpy\n")


def test_the_crawler_fetches_each_url_once_at_a_polite_pace_and_retries_what_fails():
    lines, stderr = run("crawler.py")
    assert lines[0] == "crawled 16 pages"
    failures = sorted(line.rpartition("/")[2] for line in lines[1:-2])
    assert failures == ["broken: ConnectionError: status 503"] * 2 + ["missing: status 404"] * 2
    for site, line in zip(["north", "south"], lines[-2:], strict=True):
        seen, gap = line.split(", at least ")
        assert seen == f"{site} saw 10 URLs, each once but /3 2 times, /broken 3 times"
        assert int(gap.removesuffix(" ms apart")) >= 49  # the server's clock may round
    assert stderr == ""


def test_alerts_follow_the_rules_of_the_moment_and_survive_a_restart():
    lines, stderr = run("alerts.py")
    assert [line.strip() for line in lines if " asks " not in line and " is at " not in line] == [
        "to user-1: ACME fell to 9.5, below 10.0",
        "to user-2: ACME fell to 8.5, below 9.0",
        "the service is down",
        "the service is back",
        "to user-1: ACME fell to 7.0, below 8.0",
        "to operator: the feed is silent",
        "current prices: GLOBEX 3.0, ACME 7.0",
        "alerts that users have not read: 0",
    ]
    assert stderr == ""


@unix_only
def test_the_demo_ships_orders_beside_its_dashboard_until_ctrl_c():
    with Process(sys.executable, ROOT / "examples/demo.py") as demo:
        url = re.search(r"http://127\.0\.0\.1:\d+/", demo.line())[0]
        with urlopen(url) as page:
            assert page.headers.get_content_type() == "text/html"
        with connect(url) as client:
            assert client.space("shipped").rd("shipped", 1, str, timeout=30).meta.source.startswith("packer-")
        demo.signal(signal.SIGINT)
        demo.output()
        assert demo.stderr == ""
