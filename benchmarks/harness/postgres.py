"""A throw-away PostgreSQL on loopback, for benchmarks, tests and `make cluster`."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

from benchmarks.harness.processes import LOOPBACK, free_port


def programs() -> Path | None:
    """The folder of `initdb`, which Debian keeps off the PATH."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    versions = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in versions), key=lambda folder: float(folder.parent.name), default=None)


class Postgres:
    def __init__(self, **settings: str) -> None:
        folder = programs()
        if folder is None:
            raise FileNotFoundError("PostgreSQL is not installed; on Debian or Ubuntu: sudo apt install postgresql")
        self._programs, self._settings = folder, settings
        self._as: dict[str, Any] = {}
        self.password, self.port = secrets.token_hex(8), free_port()

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="linda-postgres-"))
        (self.folder / "password").write_text(self.password, encoding="utf-8")
        if sys.platform != "win32" and os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self._as = {"user": "nobody"}
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "nobody")
        try:
            self._run("initdb", "-D", "data", "-U", "linda", "--pwfile=password", "--auth=md5", "-E", "UTF8", "-N")
            settings = {"listen_addresses": LOOPBACK, "port": self.port, "unix_socket_directories": ""} | self._settings
            with (self.folder / "data" / "postgresql.conf").open("a", encoding="utf-8") as file:
                file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
            self.start()
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise
        return self

    def __exit__(self, *error: object) -> None:
        if (self.folder / "data" / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://linda:{self.password}@{LOOPBACK}:{self.port}/{database}"

    def new_database(self) -> str:
        name = f"d{secrets.token_hex(6)}"
        self.sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def sql(self, url: str, statement: str) -> str:
        return self._run("psql", "--no-psqlrc", "-At", "-c", statement, "-d", url).strip()

    def start(self) -> None:
        self._run("pg_ctl", "start", "-D", "data", "-w", "-l", "log")

    def crash(self) -> None:
        """Stop at once, as in a power cut. The next start recovers."""
        self._run("pg_ctl", "stop", "-D", "data", "-w", "-m", "immediate")

    def _run(self, program: str, *arguments: str) -> str:
        with tempfile.TemporaryFile("w+") as output:  # the server would hold a pipe open
            command = [str(self._programs / program), *arguments]
            status = subprocess.call(command, cwd=self.folder, stdout=output, stderr=output, **self._as)
            output.seek(0)
            if status:
                raise RuntimeError(f"{program} failed: {output.read()}")
            return output.read()
