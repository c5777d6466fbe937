import json
import os
import subprocess
import sys

from linda_client import connect
from tests.rig.analysis import PRELUDE

WORKER = """
def work(n):
    ts.out("job", n, [])
    _, _, rows = ts.in_("job", n, list)
    rows.append(1)
    client.space("results").out("done")
client.space("results").rd("done")
"""


def linda(folder, *arguments, **environment):
    command = [sys.executable, "-m", "linda", *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, encoding="utf-8")
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout, done.stderr


def test_apply_merges_groups_and_an_operator_splits_them(tmp_path, serve):
    server = serve()
    (tmp_path / "w.py").write_text(PRELUDE + WORKER)
    with connect(server.url) as client:
        client.space("jobs").out_many(("job", n, []) for n in range(200))
        unprepared = client.space("jobs").explain("job", 1, list)["index"]
    status, out, _ = linda(tmp_path, "analyze", "w.py", "--format", "json", "--apply", server.url)
    report = json.loads(out)
    assert (status, report["findings"], report["sets"]) == (0, [], [["jobs/job", "results/done"]])
    assert report["templates"][1].items() >= {"file": "w.py", "line": 5, "op": "in_", "sharing": "copied"}.items()
    with connect(server.url) as client:
        assert client.groups() == [["jobs", "results"]]
        prepared = client.space("jobs").explain("job", 7, list)["index"]
    assert unprepared == prepared + ", built when a search needs it"
    assert report["indexes"] == [{"space": "jobs", "template": '("job", p1, ?:list)'}]
    assert linda(tmp_path, "groups", LINDA_URL=server.url)[:2] == (0, "jobs results\n")
    assert linda(tmp_path, "groups", "split", "jobs", "--url", server.url)[1].startswith("jobs\n")
    status, _, error = linda(tmp_path, "groups", "split", "no good", "--url", server.url)
    assert status == 2
    assert "not a space's name" in error


def test_a_broken_file_is_reported_and_the_others_are_analysed(tmp_path):
    (tmp_path / "w.py").write_text(PRELUDE + 'ts.in_("job")\nopen("ran", "w")')
    assert linda(tmp_path, "analyze", "w.py")[0] == 1
    (tmp_path / "broken.py").write_text("\ndef (")
    (tmp_path / "binary.py").write_bytes(b"\xff\0")
    status, out, error = linda(tmp_path, "analyze", ".")
    assert status == 2
    assert 'w.py:2: never-produced nothing produces ("job") in "jobs"' in out
    assert "broken.py:2: does not parse" in error
    assert "binary.py:1:" in error
    assert not (tmp_path / "ran").exists()


def test_users_text_stays_text(tmp_path):
    (tmp_path / "w.py").write_text(PRELUDE + r"""ts.out('"]) <b>\n\x1b[2J')""")
    assert "\x1b" not in linda(tmp_path, "analyze", "w.py")[1]
    assert linda(tmp_path, "analyze", "w.py", "--format", "mermaid")[1].splitlines() == [
        "flowchart LR",
        '  subgraph s0["jobs"]',
        '    k0(["#34;#93;#41; #60;b#62;#92;n#92;x1b#91;2J"])',
        "  end",
        '  c0["w.py"]',
        "  c0 -->|out| k0",
    ]


MONITOR = """from linda_client import Sink, local, on
class Monitor(Sink):
    secret = local(0.0)
    @on("traffic", when=lambda self, x: self.armed and self.x - self.reach <= x and x < self.secret)
    def density(self, x: float): ...
"""


def test_the_json_has_templates_guards_sets_groups_and_findings(tmp_path):
    (tmp_path / "m.py").write_text(MONITOR)
    (tmp_path / "w.py").write_text(PRELUDE + WORKER + 'def tell(): client.space("traffic").publish("density", "high")')
    status, out, _ = linda(tmp_path, "analyze", "w.py", "m.py", "--format", "json")
    report = json.loads(out)
    templates = {(each["file"], each["line"]): each for each in report["templates"]}
    keys = "op", "space", "template", "fields", "sharing"
    assert [[templates[place][key] for key in keys] for place in [("w.py", 4), ("w.py", 5), ("m.py", 4)]] == [
        ["out", "jobs", '("job", n, [])', ["constant", "parametric", "constant"], None],
        ["in_", "jobs", '("job", n, ?list)', ["constant", "parametric", "formal"], "copied"],
        ["on", "traffic", '("density", ?x:float)', ["constant", "formal"], "immutable"],
    ]
    assert templates["w.py", 5]["reason"] == "line 6 calls append"
    split = {"parameters": ["self.x - self.reach"], "switches": ["self.armed"], "local": ["x < self.secret"]}
    assert report["guards"] == [{"file": "m.py", "line": 4, **split}]
    assert report["sets"] == [["jobs/job", "results/done"], ["traffic/density"]]
    assert report["groups"] == [["jobs", "results"], ["traffic"]]
    (finding,) = report["findings"]
    assert (status, finding["file"], finding["line"], finding["code"]) == (1, "m.py", 4, "wrong-type")
    assert "w.py:9" in finding["message"]


STUCK = PRELUDE + 'ts.in_("turn")\nts.out("turn")\n'


def test_a_warning_opens_the_report_and_fails_only_under_strict(tmp_path):
    (tmp_path / "w.py").write_text(STUCK)
    status, out, _ = linda(tmp_path, "analyze", "w.py")
    assert (status, out.partition(" nothing")[0]) == (0, "w.py:2: never-started")
    assert linda(tmp_path, "analyze", "w.py", "--strict")[:2] == (1, out)


def test_github_gets_one_escaped_annotation_for_each_finding_and_error(tmp_path):
    (tmp_path / "a,b%.py").write_text(STUCK + r"""ts.in_("100%\n::error::x")""")
    (tmp_path / "broken.py").write_text("def (")
    status, out, error = linda(tmp_path, "analyze", "a,b%.py", "broken.py", "--format", "github")
    warning, finding, unread, _ = out.splitlines()
    assert (status, error) == (2, "")
    assert warning.startswith("::warning file=a%2Cb%25.py,line=2,title=never-started::nothing writes")
    assert finding.startswith(r'::error file=a%2Cb%25.py,line=4,title=never-produced::nothing produces ("100%25\n::')
    assert unread.startswith("::error file=broken.py,line=1,title=not analysed::does not parse")
