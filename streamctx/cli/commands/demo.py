"""`streamctx demo`: an embedded daemon, fed over HTTP by a simulated crowd, scored as the labels arrive."""

import argparse
import os
import socket
import sys
import tempfile
import threading
import webbrowser
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from streamctx.api.client import Client, DaemonError
from streamctx.cli import options
from streamctx.cli.commands.simulate import paced
from streamctx.cli.logs import start_logging
from streamctx.cli.serving import Serving, open_listener
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.config.loading import load
from streamctx.config.service import Settings
from streamctx.service.http.server import AddressInUseError
from streamctx.simulation import Assignments, Crowd, Design, Role

_CONTEXTS = ("toxic", "off-topic", "sarcastic", "needs-source", "duplicate")
_LABELS = 12_000
CROWD = Design(
    labels=_LABELS,
    contexts=len(_CONTEXTS),
    context_names=_CONTEXTS,
    annotators=40,
    spammers=0.2,
    inverters=0.1,
    skew=0.5,
)
_RATE = 400
_REPORTS = 20
_BATCH = 5000
_ROW = "{:>9} {:>8} {:>14} {:>10} {:>8}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    number: dict[str, Any] = {"type": options.positive, "metavar": "N"}
    parser.add_argument("--labels", default=_LABELS, help=f"how many labels ({_LABELS})", **number)
    parser.add_argument("--rate", help=f"labels a second ({_RATE}; unlimited if nobody is watching)", **number)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="picks the crowd (0)")
    parser.add_argument("--no-browser", action="store_true", help="do not open the console")
    parser.add_argument("--exit", action="store_true", help="end once converged, as happens without a terminal")
    options.add_settings(parser, "daemon", ("listen", "token", "allow_anonymous", "model"))


def main(args: argparse.Namespace) -> None:
    """Run the demo in a temporary directory. It reads no settings but its flags, so it cannot reach real data."""
    with tempfile.TemporaryDirectory(prefix="streamctx-demo-") as directory:
        try:
            design = replace(CROWD, labels=args.labels, seed=args.seed)
            fixed = {"data_dir": directory, "log_level": "warning", "max_annotators": design.labels_per_item}
            settings = load(Settings, options.flags_from(args) | fixed, None, {})
        except ValueError as error:
            raise UsageError(str(error)) from None
        start_logging(settings)
        try:
            with _any_listener(settings) as listener, Serving(settings, listener) as serving:
                _show(args, Crowd(design), serving, Client(serving.url, token=settings.token))
        except DaemonError as error:
            raise CommandError(str(error)) from None


def _any_listener(settings: Settings) -> socket.socket:
    try:
        return open_listener(settings)
    except AddressInUseError:
        say(f"{settings.listen} is taken, so the demo uses another port.")
        return open_listener(msgspec.structs.replace(settings, listen=settings.listen.rpartition(":")[0] + ":0"))


def _show(args: argparse.Namespace, crowd: Crowd, serving: Serving, client: Client) -> None:
    terminal = sys.stdout.isatty()
    stay, browse = terminal and not args.exit, terminal and not args.no_browser
    spammers, inverters = ((crowd.role == role).sum() for role in (Role.SPAMMER, Role.INVERTER))
    say(f"{len(crowd.role)} simulated annotators answer yes-or-no questions in {len(crowd.context_names)} contexts.")
    say(f"{spammers} answer at random and {inverters} answer backwards; the daemon is not told which.")
    say(f"Console: {serving.url}/\n")
    if browse:
        _open_browser(serving.url)
    if not _feed(crowd, serving, client, args.rate or (_RATE if stay or browse else None)):
        return
    flagged = [int(card.annotator.removeprefix("a")) for card in client.annotators() if card.flags]
    right = int((crowd.role[flagged] != Role.HONEST).sum())
    print(f"Flagged: {right} of the {spammers + inverters} bad annotators, and {len(flagged) - right} of the others.")
    if stay:
        say(f"\nStill serving {serving.url}/ until Ctrl-C.")
        while serving.wait():
            pass


def _feed(crowd: Crowd, serving: Serving, client: Client, rate: int | None) -> bool:
    """Send the labels, printing both accuracies now and then. Return whether it ran to the end."""
    print(_ROW.format("labels", "items", "majority vote", "streamctx", "settled"), flush=True)
    rows, sent = crowd.assignments, 0
    for stage in rows.batches(-(-len(rows) // _REPORTS)):
        for batch in paced(stage, rate, _BATCH):
            sent += client.send(crowd.messages(batch)).accepted
            if not serving.wait(0):
                return False
        while sent == len(rows) and not serving.daemon.read(lambda engine: engine.converged):
            if not serving.wait():
                return False
        posteriors = list(client.posteriors())
        truth = crowd.truth[[int(posterior.item.removeprefix("i")) for posterior in posteriors]]
        ours = np.mean([p.label == crowd.class_names[k] for p, k in zip(posteriors, truth, strict=True)])
        vote, settled = _vote_accuracy(crowd, rows[:sent]), np.mean([p.status == "settled" for p in posteriors])
        cells = (f"{sent:,}", f"{len(posteriors):,}", f"{vote:.1%}", f"{ours:.1%}", f"{settled:.0%}")
        print(_ROW.format(*cells), flush=True)
    print(f"\nAccuracy: streamctx {ours:.1%}, majority vote {vote:.1%}.")
    return True


def _vote_accuracy(crowd: Crowd, rows: Assignments) -> float:
    """Score the majority of two classes, with half marks for a tie."""
    right = crowd.answers(rows.item, rows.annotator) == crowd.truth[rows.item]
    lead = np.bincount(rows.item, np.where(right, 1, -1))[np.unique(rows.item)]
    return float(np.mean(np.sign(lead) + 1) / 2)


def _open_browser(url: str) -> None:
    # Without a display, Python would start a text browser, which takes over the terminal.
    if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
