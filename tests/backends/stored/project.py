"""Events of every kind that running a project adds. `python -m tests.backends.stored.project DIRECTORY` stores them."""

import shutil
import sys
import tempfile
from pathlib import Path

from tests.support import wait_until
from tests.support.engines import gold, label
from tests.support.running import Running

MESSAGES = [
    {"op": "context", "context": "c", "settings": {"classes": ["no", "yes"], "repeats": "first", "max_annotators": 1}},
    *(label("twice", "ann", answer) for answer in ("yes", "no")),
    *(label(item, "tired", "no", time=time) for item, time in (("early", 10), ("late", 30))),
    {"op": "exclude", "annotator": "tired", "since": 20},
    gold("audited", "yes", sampled=True),
    *({"op": "item", "context": "c", "item": item, "text": f"About {item}"} for item in ("leased", "free")),
    *(label("i", annotator, "yes", "closed") for annotator in ("ann", "gone", "back")),
]
CENTURY = 100 * 365 * 86_400


def write(directory: Path) -> None:
    with tempfile.TemporaryDirectory() as data:
        daemon = Running(data_dir=data).await_ready()
        daemon.post(MESSAGES)
        for name in ("gone", "back"):
            requested = daemon.request_erasure("annotator", name)
            wait_until(lambda name=name, at=requested: daemon.erasures.is_complete("annotator", name, at))
        daemon.post(
            [label("i", "back", "yes", "closed", time=5), {"op": "context", "context": "closed", "closed": True}]
        )
        daemon.update(lambda engine: engine.assigner.assign("bob", limit=1, seconds=CENTURY))
        daemon.await_settled().stop()
        shutil.copy(Path(data, "streamctx.db"), directory / "project.db")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
