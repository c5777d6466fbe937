"""Functions for a worker, which tests in other languages submit by name."""

from tests.rig.programs import Process, require


def worker(server, space):
    """A worker that allows this module."""
    return Process(
        require("linda-worker"), "--url", server.url, "--space", space, "--allow", __name__, "--processes", 1
    )


def scale(value, by=1):
    return value * by


def halfway():
    """Report some progress, and return the value of a tuple ("go", value) once there is one."""
    from linda_client import current_job

    current_job().report({"done": 0.5})
    return current_job().space.in_("go", object)[1]


def needs_a_tuple():
    from linda_client import current_job

    if not current_job().space.inp("mended"):
        raise ConnectionResetError("not mended yet")
    return "well"
