"""The server's log: one line an event, as text or as JSON. A token's name may appear in it, and never its secret."""

import json
import logging
import re
from datetime import UTC, datetime
from time import monotonic

log = logging.getLogger("linda.server")

_SECRET = re.compile(r"linda_[0-9a-f]{48}|(?<=://)[^/\s:@]*:[^\s]*(?=@)|(?<=password=)[^&\s]+")
_COMPLAINTS = 20  # a second; one client's loop must not fill the disk


class Lines(logging.Formatter):
    def __init__(self, as_json: bool, token: str | None) -> None:
        super().__init__()
        self._as_json, self._token = as_json, token

    def format(self, record: logging.LogRecord) -> str:
        facts = {"message": record.getMessage(), **getattr(record, "facts", {})}
        if record.exc_info:
            facts["traceback"] = self.formatException(record.exc_info)
        facts = {name: self._hidden(str(value)) for name, value in facts.items() if value}
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if self._as_json:
            return json.dumps({"time": time, "level": record.levelname.lower()} | facts)
        message, trace = facts.pop("message", ""), facts.pop("traceback", "")
        lines = [" ".join([time, record.levelname, message, *(f"{name}={value!r}" for name, value in facts.items())])]
        return "\n  ".join(map(_printable, lines + trace.splitlines()))

    def _hidden(self, text: str) -> str:
        return _SECRET.sub("***", text.replace(self._token, "***") if self._token else text)


def start_logging(form: str, level: str, token: str | None) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Lines(form == "json", token))
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.getLogger("aiohttp.server").addFilter(_without_the_request)


class Complaints:
    """Says who did what wrong, up to a rate, and counts it all by code."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self._second = self._said = self._unsaid = 0

    def file(self, code: str, message: str, **who: str | None) -> None:
        self.counts[code] = self.counts.get(code, 0) + 1
        if (second := int(monotonic())) != self._second:
            if self._unsaid:
                log.info("%d more refusals were not logged", self._unsaid)
            self._second, self._said, self._unsaid = second, 0, 0
        if self._said == _COMPLAINTS:
            self._unsaid += 1
        else:
            self._said += 1
            log.info("refused: %.500s", message, extra={"facts": {"code": code, **who}})


def _printable(line: str) -> str:
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def _without_the_request(record: logging.LogRecord) -> bool:
    """aiohttp quotes the line at which it could not parse a request, and that may be an Authorization header."""
    if record.exc_info and type(record.exc_info[1]).__module__ == "aiohttp.http_exceptions":
        record.msg, record.exc_info = f"{record.msg}: it is not HTTP ({type(record.exc_info[1]).__name__})", None
    return True
