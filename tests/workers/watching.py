"""Seeing what has become of a job's processes."""

import psutil

from tests.rig.waiting import until


def reported(handle):
    """The first progress that a job reports."""
    return until(lambda: handle.progress)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until_gone(pids):
    until(lambda: not any(map(is_alive, pids)))
