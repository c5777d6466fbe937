"""Atheris runs each target in a process of its own, guided by coverage, until it fails or its time is up."""

import argparse
import random
import subprocess
import sys
from pathlib import Path

import atheris

FOLDER = Path("build/fuzz")
PATIENCE = 5  # seconds for one input, which is many times slower under instrumentation
LONGEST = 20_000  # bytes; past the limit on a template's text


def fuzz(name, seconds):
    with atheris.instrument_imports(include=["linda", "linda_shell", "cronsim"]):
        import linda.match.guard.selector
        import linda.match.guard.siena  # noqa: F401 (a target would load these two late, and so unwatched)
        from tests.fuzz.targets import TARGETS
    target = TARGETS[name]

    def mutate(data, most, seed):
        chance = random.Random(seed)
        if chance.random() < 0.3:
            return atheris.Mutate(data, most)
        return target.mutated(chance, data, chance.choice(target.seeds))[:most]

    (inputs := FOLDER / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds):
        (inputs / f"seed-{number}").write_bytes(seed)
    flags = {"max_total_time": seconds, "timeout": PATIENCE, "max_len": LONGEST, "artifact_prefix": f"{inputs}-"}
    arguments = [name, str(inputs), *(f"-{flag}={value}" for flag, value in flags.items())]
    atheris.Setup(arguments, atheris.instrument_func(lambda data: target.run(data)), custom_mutator=mutate)
    atheris.Fuzz()


def passes(name, seconds):
    command = [sys.executable, "-c", f"from tests.fuzz.__main__ import fuzz; fuzz({name!r}, {seconds})"]
    with (log := FOLDER / f"{name}.log").open("w") as output:
        failed = subprocess.run(command, stdout=output, stderr=output).returncode
    outcome = f"FAILED, see {log}" if failed else log.read_text(errors="replace").splitlines()[-1]
    print(f"{name}: {outcome}", flush=True)
    return not failed


def main():
    from tests.fuzz.targets import TARGETS

    parser = argparse.ArgumentParser(prog="make fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"some of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=int, default=180, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"there is no target {min(unknown)}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    return sum(not passes(name, options.seconds) for name in options.targets or TARGETS)


if __name__ == "__main__":
    sys.exit(main())
