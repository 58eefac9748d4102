"""Time each view of the console in Chromium, on the same labels from few annotators and from many."""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from benchmarks.cases import DataError, label_events
from benchmarks.report import Report, parser_for, run
from streamctx.cli.options import positive
from streamctx.cli.serving import Serving, open_listener
from streamctx.config.service import Settings
from streamctx.core.events import Column

VIEWS = {
    "Overview": "",
    "Annotators, flagged first": "annotators",
    "Annotators, searched": "annotators?search=199",
    "One annotator": "annotator?annotator=a7",
    "One context": "context?context=c0",
    "Items": "items",
    "One item": "item?context=c0&item=i0",
    "Review": "review",
    "Search": "search?q=1999",
}

_FEW = 200  # annotators
_REPEATS = 5
_BATCH = 100_000


@contextmanager
def _daemon(labels: int, annotators: int) -> Iterator[str]:
    """Serve five labels an item in four contexts, of which a fifth are wrong."""
    rng, item = np.random.default_rng(0), np.arange(labels) // 5
    numbers = {"c": item % 4, "i": item, "a": rng.permutation(labels) % annotators}
    numbers["k"] = rng.integers(2, size=len(item))[item] ^ (rng.random(labels) < 0.2)
    events = label_events(*(Column.of([f"{kind}{n}" for n in values.tolist()]) for kind, values in numbers.items()))
    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(listen="127.0.0.1:0", data_dir=directory, max_annotators=5)
        with open_listener(settings) as listener, Serving(settings, listener) as serving:
            for start in range(0, labels, _BATCH):
                serving.daemon.submit(events.take(slice(start, start + _BATCH)))
            while not serving.daemon.read(lambda e: e.converged and not (e.publisher.unpublished or e.cards.waiting)):
                serving.wait(1)
            yield serving.url


def _seconds(browser: Browser, address: str) -> float:
    """Return the median time from opening an address in a new tab to seeing its content."""
    times = []
    for _ in range(_REPEATS):
        with browser.new_page() as page:
            began = time.perf_counter()
            page.goto(address)
            page.wait_for_function("() => document.querySelector('main .card')")
            times.append(time.perf_counter() - began)
    return statistics.median(times)


def measure(args: argparse.Namespace, report: Report) -> None:
    """Open every view on both daemons."""
    if (program := shutil.which("chromium")) is None:
        raise DataError("this needs the program `chromium`")
    seconds = []
    for annotators in (_FEW, args.annotators):
        with _daemon(args.labels, annotators) as url, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=program)
            seconds.append([_seconds(browser, f"{url}/#/{view}") for view in VIEWS.values()])
    rows = [
        [view, f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}"]
        for view, few, many in zip(VIEWS, *seconds, strict=True)
    ]
    report.table("console", ["View", f"Seconds with {_FEW} annotators", f"With {args.annotators:,}", "Ratio"], rows)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("console", __doc__)
    parser.add_argument("--labels", type=positive, default=1_000_000, metavar="N", help="in all (%(default)s)")
    parser.add_argument("--annotators", type=positive, default=200_000, metavar="N", help="the many (%(default)s)")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
