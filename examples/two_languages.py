"""A Python producer has a JavaScript worker format amounts for their locales.

    npm ci --prefix clients/js
    python examples/two_languages.py

The worker is two_languages.mjs. It claims each job, so one that makes it throw lands in the dead space with the
JavaScript error. It runs on a server of its own, unless LINDA_URL names one.
"""

import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

from linda_client import connect, embedded

JOBS = [(1234.5, "de-DE"), (1234567.0, "en-IN"), (1.0, "not a locale")]


def main() -> None:
    node = shutil.which("node") or sys.exit("This example needs Node 20 or newer.")
    name = f"amounts-{secrets.token_hex(4)}"
    with connect() if "LINDA_URL" in os.environ else embedded() as client:
        amounts, dead = client.space(name), client.space(f"{name}.dead")
        command = [node, str(Path(__file__).with_suffix(".mjs")), name]
        with subprocess.Popen(command, env=os.environ | {"LINDA_URL": client.url}) as worker:
            amounts.out_many(("format", amount, locale) for amount, locale in JOBS)
            amounts.out("no more")  # linda: ignore[never-consumed]
        for _, amount, locale, text in amounts.in_many("formatted", float, str, str):  # linda: ignore[never-produced]
            print(f"{amount} in {locale}: {text}")
        for job in dead.in_many("format", float, str):
            print(f"{job[1]} in {job[2]} failed: {str(job.meta.error).splitlines()[0]}")
        amounts.drop()
        dead.drop()
    sys.exit(worker.returncode)


if __name__ == "__main__":
    main()
