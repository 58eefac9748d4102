"""Do slow work beside the loop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_background(name: str, work: Callable[[], None]) -> Future[None]:
    """Start some work on a thread that does not keep the process alive, as a pool's would."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            work()
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    threading.Thread(target=run, name=f"streamctx-{name}", daemon=True).start()
    return future
