"""`call` checks its function's arguments. A line with an `ignore` must be an error to both checkers."""

from typing import Any, assert_type

from linda_client import Handle, Space, aio, call, result_of


def repeat(text: str, *, times: int = 2) -> str:
    return text * times


async def measure(text: str) -> int:
    return len(text)


def right(ts: Space) -> None:
    text = ts.submit(call(repeat, "a", times=3))
    assert_type(text, Handle[str])
    assert_type(ts.submit(call(measure, result_of(text))).result(), int)
    assert_type(ts.submit(call("math:hypot", 3, result_of(text))), Handle[Any])
    ts.eval("total", call(sum, [result_of(ts.submit(call(measure, "a")))]))
    ts.eval("power", call(pow, 2, 10))


async def awaiting(ts: aio.Space) -> None:
    assert_type(await ts.submit(call(measure, "a")), aio.Handle[int])


def mistakes(number: Handle[int]) -> None:
    call(repeat, 1)  # type: ignore
    call(repeat)  # type: ignore
    call(repeat, "a", time=3)  # type: ignore
    call(measure, b"a")  # type: ignore
    call(measure, result_of(number))  # type: ignore
