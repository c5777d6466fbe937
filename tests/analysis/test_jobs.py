"""The calls that submit, follow and schedule jobs."""

import pytest

from tests.rig.analysis import assert_findings_as_marked, report_of


def findings(folder, source):
    report = report_of(folder, source)
    assert not report.errors
    return [f"{each.line} {each.code}" for each in report.findings]


def test_jobs_raise_no_false_alarm(tmp_path):
    source = """
        def count(page):
            current_job().report(1)
            current_job().space.out("counted", page)
            return len(page)

        def tidy():
            ts.out("tidied")

        parts = [ts.submit(call(count, page), priority=1, limit_key=page, retry_on=OSError) for page in ("a", "b")]
        total = ts.eval("total", call(sum, [result_of(part) for part in parts]), ttl=5, once="total")
        ts.submit(tidy).cancel(stop=True)
        for handle in client.as_completed(parts):
            print(handle.result(), handle.progress, list(handle.updates()), handle.retry())
        for claim in ts.claims("counted", formal("page", str), by="page", at_once=2):
            pass
        ts.in_("total", int), ts.in_("tidied"), client.space("jobs.dead").in_(str)
        print(ts.evals("failed"), ts.schedules(), ts.unschedule("nightly"), ts.handle("id").result())
    """
    assert findings(tmp_path, source) == []


def test_a_schedule_produces_its_fields(tmp_path):
    source = """
        ts.schedule("pulse", "beat", 1, every=1, replace=("beat", int))
        ts.schedule("nightly", "report", call("reports:build"), cron="0 3 * * *")
        ts.in_("beat", int), ts.in_("report", dict)
        ts.in_("pulse", str, int)
    """
    assert findings(tmp_path, source) == ["5 never-produced"]


def test_a_schedule_whose_fields_cannot_be_told_may_produce_anything(tmp_path):
    assert findings(tmp_path, 'import sys\nts.schedule(*sys.argv, every=1)\nts.in_("beat")') == []
    assert findings(tmp_path, 'import sys\nts.schedule(*sys.argv, 1, every=1)\nts.in_("beat", 1)') == []


def test_an_eval_needs_no_reader_unless_one_waits_for_a_label_like_its_own(tmp_path):
    source = """
        ts.eval("worker", call(print))
        ts.eval("total", call(sum, [1])).result()
        ts.schedule("nightly", "report", call(print), every=60)
        ts.eval("sqare", call(pow, 2, 2))  #! never-consumed
        ts.in_("square", int)  #! never-produced
    """
    assert_findings_as_marked(tmp_path, source)


def test_functions_that_run_as_jobs_are_read_with_their_arguments(tmp_path):
    source = """
        def move(a, b):
            space = current_job().space
            with ts.hold("lock", a), ts.hold("lock", b):  #! deadlock
                space.out("moved")
        ts.out("lock", "x"); ts.out("lock", "y"); ts.in_("moved")
        ts.submit(call(print, result_of(ts.submit(call(move, "x", "y")))))
        with ts.executor(2) as pool:
            pool.submit(move, "y", "x")
    """
    assert_findings_as_marked(tmp_path, source)


@pytest.mark.parametrize(
    "head",
    [
        "class Job(pydantic.BaseModel):",
        "@dataclasses.dataclass\nclass Job:",
        "@attrs.define\nclass Job:",
        "@attr.s(auto_attribs=True)\nclass Job:",
    ],
)
def test_a_default_is_not_all_that_a_record_s_field_may_hold(tmp_path, head):
    source = f"""
import attr, attrs, dataclasses, pydantic
{head}
    scale: float = 1
    note: str | None = None
ts.out("job", Job.parse(input()))
job = ts.in_("job", formal("job", Job)).job
ts.out("done", job.scale, job.note); ts.in_("done", float, str)
ts.out("other", Job())
ts.in_("other", dict)  #! wrong-type
"""
    assert_findings_as_marked(tmp_path, source)


def test_a_model_converts_what_it_is_given(tmp_path):
    source = """
        class Job(pydantic.BaseModel):
            scale: float
        ts.out("scale", Job(scale=1).scale); ts.in_("scale", float)
    """
    assert_findings_as_marked(tmp_path, source)
