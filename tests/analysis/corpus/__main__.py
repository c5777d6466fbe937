"""Plant mistakes in the corpus of correct programs, and print how many the analysis finds at the right line."""

import argparse

from tests.analysis.corpus.measuring import findings, hangs, misses
from tests.analysis.corpus.planting.plants import RULES, plants
from tests.analysis.corpus.planting.syntax import programs


def print_rates(codes):
    alarms = [(program.name, found) for program in programs() for found in findings(program.source)]
    print(f"{len(programs())} correct programs, {len(alarms)} false findings")
    for name, (line, code) in alarms:
        print(f"  {name}:{line}: {code}")
    missed = {code: misses(code) for code in codes}
    print(f"\n{'code':<16}{'planted':>8}{'found':>7}{'rate':>7}")
    for code in codes:
        planted = len(plants(code))
        found = planted - len(missed[code])
        print(f"{code:<16}{planted:>8}{found:>7}{found / planted:>7.0%}")
    for code in codes:
        if missed[code]:
            print(f"\nMissed: {code}")
        for plant, got in missed[code]:
            instead = ", ".join(f"{line} {other}" for line, other in got) or "nothing"
            print(f"  {plant.name}: wanted at {' or '.join(map(str, sorted(plant.lines)))}, got {instead}")


def print_hangs(chosen):
    for plant in chosen:
        if plant.stuck:
            verdict = "hangs" if hangs(plant.source, plant.stuck) else "DOES NOT HANG"
            print(f"{plant.code} {plant.name}: {verdict}", flush=True)


def print_source(plant):
    for number, line in enumerate(plant.source.splitlines(), 1):
        print(f"{'>' if number in plant.lines else ' '}{number:>3}  {line}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.analysis.corpus", description=__doc__)
    parser.add_argument("--code", action="append", choices=RULES, help="only this code; may be repeated")
    parser.add_argument("--show", metavar="PLANT", help="print a planted program, with its right lines marked")
    parser.add_argument("--run", action="store_true", help="run each plant that is said to hang, at a second each")
    options = parser.parse_args()
    codes = options.code or list(RULES)
    chosen = {plant.name: plant for code in codes for plant in plants(code)}
    if options.show and options.show not in chosen:
        parser.error(f"no plant is called {options.show}; give a name from the list of misses")
    if options.show:
        print_source(chosen[options.show])
    elif options.run:
        print_hangs(chosen.values())
    else:
        print_rates(codes)


if __name__ == "__main__":
    main()
