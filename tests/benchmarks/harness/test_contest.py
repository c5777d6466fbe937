import pytest

from benchmarks.harness.benchmark import Benchmark, Contestant, expect
from benchmarks.harness.contest import hold
from benchmarks.harness.stage import Effort

THREE_ROUNDS = Effort(rounds=3, seconds=0, quick=False)


@pytest.fixture
def contest(tmp_path):
    def run(*contestants):
        return hold(Benchmark("topic.case", "a case", "things", contestants), THREE_ROUNDS, tmp_path)

    return run


def scoring(name, *figures):
    return Contestant(name, lambda stage: iter(figures).__next__)


def test_contestants_take_turns_at_going_first(contest):
    turns = []

    def noting(name):
        return Contestant(name, lambda stage: lambda: turns.append(name) or 1)

    contest(noting("a"), noting("b"))
    assert "".join(turns) == "abbaabba"


def test_the_score_is_the_ratio_of_medians_after_the_warm_up(contest):
    result = contest(scoring("a", 999, 5, 60, 6), scoring("b", 999, 2, 1, 3))
    assert result.figures == {"a": [5, 60, 6], "b": [2, 1, 3]}
    assert (result.score, result.status) == (3, "measured")


def test_a_lone_contestant_scores_its_own_figure(contest):
    result = contest(scoring("a", 0, 440, 460, 470))
    assert (result.score, result.status) == (460, "measured")


def test_work_left_undone_fails_the_benchmark_and_clears_the_stage(contest, tmp_path):
    def prepare(stage):
        stage.new_folder()
        return lambda: expect("the count", 9, 10)

    result = contest(scoring("a", 1), Contestant("b", prepare))
    assert (result.status, result.reason) == ("failed", "b: the count should be 10, not 9")
    assert not list(tmp_path.iterdir())
