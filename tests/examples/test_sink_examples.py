"""The examples that attach sinks."""

from tests.examples.test_examples import env, run  # noqa: F401  (a fixture)


def test_the_broker_buys_within_its_target_ceiling_and_balance(env):  # noqa: F811
    assert run("broker.py", env=env) == (
        [
            "buying below 90",
            "bought 10 ACME at 88.00, leaving 5620.00",
            "balance: 5620.00",
            "buying below 108, but never above 95",
            "bought 10 ACME at 94.00, leaving 4680.00",
            "balance: 4680.00",
            "after a deposit",
            "bought 10 ACME at 70.00, leaving 4980.00",
            "balance: 4980.00",
        ],
        "",
    )


def test_the_monitor_hears_only_of_what_is_near(env):  # noqa: F811
    assert run("traffic.py", env=env) == (
        [
            "at km 0: 12 cars a minute at (3, 4)",
            "at km 20: 31 cars a minute at (21, 2)",
            "at km 40: 80 cars a minute at (38, -1)",
        ],
        "",
    )
