"""A sweep of learning rates with `submit`, which keeps the best so far on show."""

from linda_client import call, connect, formal


def loss(rate: float) -> float:
    return (rate - 0.1) ** 2


def main():
    with connect() as client:
        lab = client.space("sweep")
        with lab.evaluators(1):
            rates = [0.01, 0.1, 1.0]
            trials = {rate: lab.submit(call(loss, rate), attempts=2) for rate in rates}
            lowest = float("inf")
            for rate, trial in trials.items():
                if trial.result() < lowest:
                    lowest = trial.result()
                    lab.out("best", rate, lowest, replace=("best", float, float))
        assert lab.rd("best", formal("rate", float), formal("loss", float), where="loss < 0.001").rate == 0.1


if __name__ == "__main__":
    main()
