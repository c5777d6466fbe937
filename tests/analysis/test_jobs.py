"""The calls that submit, follow and schedule jobs."""

from tests.rig.analysis import report_of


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
