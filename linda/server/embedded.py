"""Running a server on a thread of its own, inside someone else's process."""

import asyncio
import threading
from concurrent.futures import Future

from linda.server.server import Options, serving


class ServerThread:
    def __init__(self, store: str) -> None:
        self._ready: Future[str] = Future()
        self._thread = threading.Thread(target=self._run, args=[store], name="linda-server", daemon=True)
        self._thread.start()
        self.url = self._ready.result()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopped.cancel)
            self._thread.join()

    def _run(self, store: str) -> None:
        try:
            with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
                runner.run(self._serve(Options(port=0, store=store)))
        except Exception as error:
            if self._ready.done():
                raise
            self._ready.set_exception(error)

    async def _serve(self, options: Options) -> None:
        self._loop = asyncio.get_running_loop()
        self._stopped = self._loop.create_future()
        async with serving(options) as server:
            self._ready.set_result(server.url)
            await asyncio.wait([self._stopped, server.hub.crashed], return_when=asyncio.FIRST_COMPLETED)
            if server.hub.crashed.done():
                server.hub.crashed.result()
