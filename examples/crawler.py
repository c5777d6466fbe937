"""Crawl two small sites politely, with asyncio workers that share nothing but a space.

    python examples/crawler.py

The example serves the sites itself, on loopback. `once=` lets each URL into the frontier one time. A page's record and
links commit with its claim, so the frontier is empty only when the crawl is over. Each host has one turn, which comes
back a while after each request, however many workers there are. A page that fails is tried again, later each time.
It runs on a server of its own, unless LINDA_URL names one.
"""

import asyncio
import logging
import os
import re
import secrets
import time
from collections import Counter
from contextlib import AsyncExitStack
from itertools import pairwise
from urllib.parse import urldefrag, urljoin, urlsplit

from aiohttp import ClientSession, ClientTimeout, web

from linda_client import aio, formal

WORKERS = 4
PAUSE = 0.05  # seconds of rest for a host after each request
PAGES = 8


async def discover(crawl: aio.Space, urls: set[str]) -> None:
    await crawl.out_many([("url", url) for url in urls], once=True)
    await crawl.out_many([("turn", host) for host in {urlsplit(url).netloc for url in urls}], once=True)


async def fetch(http: ClientSession, crawl: aio.Space, url: str) -> tuple[int, str]:
    async with crawl.claim("turn", urlsplit(url).netloc, attempts=None) as turn:
        try:
            async with http.get(url) as response:
                return response.status, await response.text()
        finally:
            await turn.release(delay=PAUSE)


async def work(server: str, space: str) -> None:
    async with aio.connect(server) as client, ClientSession(timeout=ClientTimeout(10)) as http:
        crawl = client.space(space)
        async for claim in crawl.claims("url", formal("url", str), attempts=3, backoff=0.1, until_empty=True):
            async with claim:
                url = claim.match.url
                status, html = await fetch(http, crawl, url)
                if status >= 500:
                    raise ConnectionError(f"status {status}")
                if status != 200:
                    await claim.fail(f"status {status}")  # trying again would not help
                    continue
                links = {urldefrag(urljoin(url, href)).url for href in re.findall(r'href="(.*?)"', html)}
                await discover(claim.space(space), links)
                await claim.space(space).out("page", url, len(links))


class Site:
    """Pages that link to each other and to a neighbour. One is busy at first, one broken and one missing."""

    def __init__(self, name: str) -> None:
        self.name, self.url, self.neighbour = name, "", ""
        self.hits: Counter[str] = Counter()
        self.times: list[float] = []

    async def start(self, cleanup: AsyncExitStack) -> None:
        runner = web.ServerRunner(web.Server(self.answer))
        await runner.setup()
        cleanup.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"

    async def answer(self, request: web.BaseRequest) -> web.Response:
        page = request.path[1:]
        self.hits[page] += 1
        self.times.append(time.monotonic())
        if page == "broken" or (page == "3" and self.hits[page] == 1):
            return web.Response(status=503)
        if not page.isdigit():
            return web.Response(status=404)
        links = [(int(page) + 1) % PAGES, int(page) * 2 % PAGES, "0#top", "broken", "missing", f"{self.neighbour}/0"]
        return web.Response(text="".join(f'<a href="{link}">more</a>' for link in links), content_type="text/html")

    def report(self) -> str:
        repeats = ", ".join(f"/{page} {hits} times" for page, hits in sorted(self.hits.items()) if hits > 1)
        gap = min(later - earlier for earlier, later in pairwise(self.times))
        return f"{self.name} saw {len(self.hits)} URLs, each once but {repeats}, at least {gap * 1000:.0f} ms apart"


async def main() -> None:
    logging.getLogger("linda_client").setLevel(logging.CRITICAL)  # the report has the failures
    async with aio.connect() if os.environ.get("LINDA_URL") else aio.embedded() as client, AsyncExitStack() as cleanup:
        north, south = Site("north"), Site("south")
        await north.start(cleanup)
        await south.start(cleanup)
        north.neighbour, south.neighbour = south.url, north.url

        name = f"crawl-{secrets.token_hex(4)}"
        crawl, dead = client.space(name), client.space(f"{name}.dead")
        cleanup.push_async_callback(crawl.drop)
        cleanup.push_async_callback(dead.drop)
        await discover(crawl, {f"{north.url}/0"})
        await asyncio.gather(*(work(client.url, name) for _ in range(WORKERS)))

        print(f"crawled {await crawl.count('page', str, int)} pages")
        for failure in await dead.rd_many("url", formal("url", str)):
            print(f"gave up on {failure.url}: {str(failure.meta.error).splitlines()[-1]}")
        print(north.report(), south.report(), sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
