"""What a real Label Studio sent and exported in one case, and the checks on what comes of it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from streamctx import Aggregator, Client
from tests.support.command import streamctx

RECORDED = Path(__file__).parent / "recorded"
FORMS = ("JSON", "JSON_MIN", "CSV", "TSV")
_SECRETS = ("token", "task_data_login", "task_data_password")


@dataclass
class Recording:
    project: int
    webhooks: list
    exports: dict

    @classmethod
    def load(cls, name):
        head, *webhooks = map(json.loads, (RECORDED / f"{name}.jsonl").read_text().splitlines())
        return cls(**head, webhooks=webhooks)

    def save(self, name):
        """Write the exports and then a webhook a line, with the project's secrets removed."""
        head = asdict(self)
        webhooks = head.pop("webhooks")
        for webhook in webhooks:
            webhook["project"] |= dict.fromkeys(_SECRETS, "removed")
        (RECORDED / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in (head, *webhooks)))

    def result(self, posteriors):
        """Put this project's posteriors in the form of a case's results."""
        created = [hook for hook in self.webhooks if hook["action"] == "TASKS_CREATED"]
        texts = {str(task["id"]): task["data"]["text"] for hook in created for task in hook["tasks"]}
        prefix = f"project{self.project}/"
        return {
            (p.context.removeprefix(prefix), texts[p.item]): _outcome(p)
            for p in posteriors
            if p.context.startswith(prefix)
        }

    def export(self, form, directory):
        path = directory / f"export-{form}"
        path.write_bytes(self.exports[form].encode())
        return path


def _outcome(posterior):
    if posterior.dropped is not None:
        places = ((*(mark.get("box") or (mark["start"], mark["end"])), mark["class"]) for mark in posterior.label)
        return posterior.n_labels, list(places)
    return posterior.label if "gold" in posterior.flags else posterior.votes


def check(case, recording, url, directory, token=None):
    """Compare with what the case expects: a daemon that has had the webhooks, each export, and both together."""
    daemon = Client(url, token=token)
    _expect("the webhooks", recording.result(daemon.posteriors()), case.live)
    if not case.exported:
        return
    for form in FORMS if case.flat else FORMS[:1]:
        crowd = Aggregator(repeats="last")  # some of these small exports are a third corrections
        crowd.update_from(recording.export(form, directory), context=f"project{recording.project}")
        _expect(f"the {form} export", recording.result(crowd.posteriors()), case.exported)
    flags = ["--url", url, "--repeats", "last", *(["--token", token] if token else [])]
    sent = streamctx("send", recording.export("JSON", directory), *flags)
    assert sent.returncode == 0, sent.stderr
    _expect("the webhooks and the export", recording.result(daemon.posteriors()), case.repaired)


def _expect(what, found, expected):
    assert found == expected, f"{what} gave {found}, not {expected}"
