"""What format 3 added: tags, samples, marks, history and tokens. `python -m tests.backends.stored.team DIRECTORY`."""

import shutil
import sys
import tempfile
from pathlib import Path

from streamctx import Aggregator
from streamctx.backends import sqlite
from streamctx.core.people import Grant
from streamctx.store.tokens import Token, digest_of
from tests.support.engines import events, gold, label
from tests.support.running import Running

SPAN, BOX = {"start": 2, "end": 5, "class": "PER"}, {"box": [1, 2, 3.5, 4]}
DECLARATIONS = [
    {"op": "context", "context": "names", "settings": {"type": "spans"}},
    {"op": "context", "context": "cars", "settings": {"type": "boxes", "qualifying_gold": 3}},
]
MESSAGES = [
    {"op": "item", "context": "c", "item": "i", "text": "A text", "tags": {"system": "v2"}},
    *(label("i", "judge", said, sample=sample) for sample, said in (("a", "yes"), ("b", "no"))),
    label("doc", "ann", [SPAN], "names", id="x", id_scope="form"),
    label("street", "ann", [BOX], "cars"),
    gold("known", "no"),
    gold("known", "yes", sampled=True),
    {"op": "exclude", "annotator": "gone"},
]
GRANT = Grant(annotator="rae", role="reviewer", contexts=("c",), expires="2223-07-06T14:13:20+00:00")
SECRETS = {"scx_in-force": GRANT, "scx_revoked": None}


def main(target):
    crowd = Aggregator()
    assert not crowd.update_many(DECLARATIONS) + crowd.update_many(MESSAGES)
    crowd.save(target / "team.saved")
    with tempfile.TemporaryDirectory() as directory:
        daemon = Running(data_dir=directory).await_ready()
        assert not daemon.submit(events(DECLARATIONS), by="token")
        assert not daemon.submit(events(MESSAGES, daemon.current_settings()), by="rae")
        tokens = [Token(digest_of(secret), "rae", 8 * 10**15, GRANT) for secret in SECRETS]
        daemon.store_tokens([*tokens, tokens[1]._replace(grant=None)])
        daemon.await_settled().stop()
        shutil.copy(Path(directory, sqlite.FILE_NAME), target / "team.db")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
