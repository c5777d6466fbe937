"""A web service that counts the words of a library's pages. It needs fastapi, httpx and uvicorn. In this folder, run:

linda serve & python -m http.server 8001 &   # the library, which LIBRARY can name instead
linda-worker --allow service --space words --setup service:set_up & uvicorn service:app
curl 'localhost:8000/jobs?customer=ann' --json '["primes.py", "sieve.py"]'
"""

import json
import os
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import httpx
from fastapi import FastAPI
from fastapi.responses import JSONResponse, StreamingResponse

from linda_client import EvalError, InvalidRequest, aio, call, current_job, result_of

RETRIES: Any = {"attempts": 3, "backoff": 0.5, "retry_on": httpx.TransportError}


def set_up() -> None:  # once in each of the worker's processes
    app.state.library = httpx.Client(base_url=os.environ.get("LIBRARY", "http://127.0.0.1:8001"), timeout=None)


def count_words(page: str) -> int:
    with app.state.library.stream("GET", quote(page, safe="")) as response:
        words = 0
        for line in response.raise_for_status().iter_lines():
            current_job().report(words := words + len(line.split()))
    return words


def add_up(counts: list[int]) -> int:
    return sum(counts)


@asynccontextmanager
async def lifespan(app: FastAPI) -> Any:
    async with aio.connect() as app.state.linda:
        app.state.ts = app.state.linda.space("words")
        await app.state.ts.schedule("nightly", call(count_words, "news"), cron="0 3 * * *", **RETRIES)
        yield


app = FastAPI(lifespan=lifespan)
app.add_exception_handler(EvalError, lambda _, error: JSONResponse(str(error), 404))
app.add_exception_handler(InvalidRequest, lambda _, error: JSONResponse(str(error), 400))


@app.post("/jobs")
async def submit(customer: str, pages: list[str], priority: int = 0, seconds: float = 60) -> dict[str, Any]:
    options = RETRIES | {"time_limit": seconds, "priority": priority, "limit_key": customer, "at_once": 2}
    async with app.state.linda.transaction() as tx:
        parts = [await tx.space("words").submit(call(count_words, page), **options) for page in pages]
        total = await tx.space("words").submit(call(add_up, [result_of(part) for part in parts]), priority=priority)
    return {"id": total.id, "parts": [part.id for part in parts]}


@app.get("/jobs/{id}")
async def status(id: str) -> dict[str, Any]:
    state = await (job := app.state.ts.handle(id)).state
    try:
        return {"state": state, "words": await (job.progress if state in ("pending", "running") else job.result())}
    except EvalError as error:
        return {"state": state, "error": error.type}


@app.get("/jobs/{id}/events")
async def events(id: str) -> StreamingResponse:
    await (job := app.state.ts.handle(id)).state  # an unknown id is refused before the stream begins
    updates = (f"data: {json.dumps(update)}\n\n" async for update in job.updates())
    return StreamingResponse(updates, media_type="text/event-stream")


@app.delete("/jobs/{id}")
async def cancel(id: str) -> Any:
    return await app.state.ts.handle(id).cancel(stop=True)
