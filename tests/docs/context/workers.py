"""The worker that the page has its reader start."""

import atexit

from tests.docs.pages import ROOT, commands, read
from tests.rig.programs import Process, require

(_shown,) = commands(read(ROOT / "docs" / "workers.md"))
_program, *_options = _shown.text.split()
atexit.register(Process(require(_program), *_options, "--processes", 1).close)
