"""The client's log, and its warnings about what is probably a mistake."""

import logging
import os
import sys
import warnings

import linda

log = logging.getLogger("linda_client")

CLIENT_FOLDER = os.path.dirname(__file__)
_OUR_FOLDERS = (CLIENT_FOLDER, os.path.dirname(linda.__file__) + os.sep)
_REMEMBERED = 1000


class LindaWarning(UserWarning):
    """Linda has noticed what is probably a mistake, such as a wait for a tuple that differs only in a type."""


class Warner:
    """Gives each warning once, pointing at the caller's line."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def warn(self, text: str) -> None:
        if text in self._given or len(self._given) >= _REMEMBERED:
            return
        self._given.add(text)
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_code.co_filename.startswith(_OUR_FOLDERS):
            frame, level = frame.f_back, level + 1
        warnings.warn(text, LindaWarning, stacklevel=level)


warn_once = Warner().warn
"""For what is a mistake of the program, whichever client meets it."""
