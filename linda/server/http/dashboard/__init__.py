"""The dashboard's files, and the routes that feed it.

The routes are private to the page that is served beside them. Each plays requests to the engine under the caller's
token, so it shows and does only what that token could anyway. Every answer is bounded.

In a cluster any node serves the whole page. A question about one space is forwarded to its owner, as any browser's
request is, and a question about all spaces is put to every node.
"""

from functools import partial

from aiohttp import web

from linda.server.http.dashboard.asking import Answers
from linda.server.http.dashboard.files import serve_file
from linda.server.http.dashboard.questions import serve_question
from linda.server.http.dashboard.tail import serve_tail


def add_routes(router: web.UrlDispatcher) -> None:
    router.add_get("/", serve_file)
    router.add_get("/assets/{name:.+}", serve_file)
    router.add_post("/dashboard/tail", serve_tail)
    router.add_post("/dashboard/{question}", partial(serve_question, Answers()))
