"""Run every case on a real Label Studio whose webhooks go to a real daemon, all on loopback."""

import argparse
import json
import secrets
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from streamctx import Aggregator, Client
from tests.label_studio.cases import CASES
from tests.label_studio.recording import FORMS, Recording, check
from tests.label_studio.server import Project, label_studio
from tests.support.command import daemon_in, streamctx

IMPORTED = {"mark_spans": "names", "draw_boxes": "things"}  # the control of each case whose consensus is imported


@contextmanager
def recorder(webhooks):
    """Yield a URL that adds what is posted to it to `webhooks`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            webhooks.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def play(name, server, daemon_url, token):
    webhooks = []
    with recorder(webhooks) as recorder_url:
        urls = (f"{daemon_url}/v1/webhooks/label-studio", recorder_url)
        project = Project(server, name, CASES[name].controls, urls, {"Authorization": f"Bearer {token}"})
        CASES[name].act(project)
    return Recording(project.id, webhooks, {form: project.export(form) for form in FORMS})


def check_import(name, control, server, project, daemon_url, token):
    """Import a case's consensus into a new project, accept it as annotations, and read those back."""
    context = f"project{project}/{control}"
    flags = "--url", daemon_url, "--token", token, "--context", context
    tasks = json.loads(streamctx("export", "--format", "label-studio", *flags).stdout)
    new = Project(server, f"{name} again", CASES[name].controls, (), {})
    new.act("predictions_to_annotations", *new.import_tasks(tasks))
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as export:
        print(new.export("JSON"), file=export, flush=True)
        crowd = Aggregator()
        crowd.update_from(export.name)
    found, expected = (
        sorted([(m.get("box") or [m["start"], m["end"]], m["class"]) for m in each.label] for each in posteriors)
        for posteriors in (crowd.posteriors(), Client(daemon_url, token=token).posteriors(context=context))
    )
    assert found == expected, f"the imported consensus came back as {found}, not {expected}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the label-studio executable")
    parser.add_argument("--record", action="store_true", help="renew the recordings that the tests replay")
    args = parser.parse_args()
    token, failures = secrets.token_hex(16), 0
    with (
        tempfile.TemporaryDirectory() as scratch,
        label_studio(args.program.absolute(), Path(scratch)) as server,
        daemon_in(Path(scratch), token=token) as daemon,
    ):
        for name, case in CASES.items():
            recording = play(name, server, daemon.url, token)
            if args.record:
                recording.save(name)
            try:
                check(case, recording, daemon.url, Path(scratch), token)
                if name in IMPORTED:
                    check_import(name, IMPORTED[name], server, recording.project, daemon.url, token)
            except (AssertionError, ValueError) as failure:
                failures += 1
                print(f"FAILED {name}: {failure}", flush=True)
            else:
                outcome = "equals the export" if case.live == case.exported else "differs as documented"
                print(f"ok     {name}: the webhooks' result {outcome}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
