"""The manual's example, from a real PostgreSQL through a real Kafka Connect and Debezium."""

import json
import random
import re
import tomllib
from pathlib import Path

import pytest

from streamctx.config.inputs import InputMapping
from tests.support import wait_until
from tests.support.debezium import USER, connect, postgres

PAGE = (Path(__file__).parents[2] / "docs" / "kafka.md").read_text().partition("## From a table to posteriors")[2]
SQL, PROPERTIES, TOML = (
    re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("sql", "properties", "toml")
)
MAPPING = tomllib.loads(TOML)["inputs"]["shop.public.votes"]
FLATTENED = {
    "transforms": "flatten",
    "transforms.flatten.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.flatten.delete.tombstone.handling.mode": "rewrite-with-tombstone",
    "transforms.flatten.add.fields": "op,source.lsn,source.ts_us",
    "value.converter.schemas.enable": "false",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
}


@pytest.fixture
def database():
    with postgres() as server:
        yield server


def connector(database, topics, name, **changes):
    documented = dict(line.split("=", 1) for line in PROPERTIES.splitlines() if line)
    place = {"database.hostname": "127.0.0.1", "database.port": database.port}
    login = {"database.user": USER, "database.dbname": "postgres"}
    names = {"name": name, "slot.name": name, "publication.name": name, "topic.prefix": topics.name(name)}
    creation = {"topic.creation.default.partitions": 4, "topic.creation.default.replication.factor": 1}
    return {key: value for key, value in (documented | place | login | names | creation | changes).items() if value}


class Churn:
    """Writes seeded changes to few keys and few places, so that both are used again and again."""

    def __init__(self, seed):
        self._rng, self._rows = random.Random(seed), {}
        self._places = [(f"p{p}", f"t{t}", f"u{u}") for p in range(3) for t in range(8) for u in range(5)]

    def _change(self):
        rng, rows = self._rng, self._rows
        key, new_key, answer = rng.randrange(100, 180), rng.randrange(100, 180), rng.choice(["yes", "no", "maybe"])
        place = rng.choice([each for each in self._places if each not in rows.values()])
        if key not in rows:
            rows[key] = place
            return f"INSERT INTO votes VALUES ({key}, {str(place)[1:-1]}, '{answer}');"
        match rng.choice(["update", "move", "delete", "reinsert", "rekey"]):
            case "move":
                rows[key] = place
                return f"UPDATE votes SET (project, task, voter) = {place} WHERE id = {key};"
            case "delete":
                del rows[key]
                return f"DELETE FROM votes WHERE id = {key};"
            case "reinsert" if new_key == key or new_key not in rows:
                rows[new_key] = place = rows.pop(key)
                insert = f"INSERT INTO votes VALUES ({new_key}, {str(place)[1:-1]}, '{answer}');"
                return f"DELETE FROM votes WHERE id = {key}; {insert}"
            case "rekey" if new_key not in rows:
                rows[new_key] = rows.pop(key)
                return f"UPDATE votes SET id = {new_key} WHERE id = {key};"
        return f"UPDATE votes SET answer = '{answer}' WHERE id = {key};"

    def script(self, transactions):
        sizes = self._rng.choices([1, 3, 60], [6, 3, 1], k=transactions)
        return "\n".join(f"BEGIN; {' '.join(self._change() for _ in range(size))} COMMIT;" for size in sizes)


def standing(daemon):
    status, body = daemon.request("/v1/labels?limit=1000")
    labels = json.loads(body)["labels"] if status == 200 else []
    return {(each["context"], each["item"], each["annotator"], each["label"]) for each in labels}


def test_the_labels_that_stand_equal_the_table(database, topics, daemon_process, tmp_path):
    """One daemon reads whole changes, and another flattened rows with their `time` mapped."""
    churn, daemons = Churn(seed=0), []
    database.execute(SQL + churn.script(20))
    for name, more in (("whole", {}), ("flat", {"time": "created"})):
        mapping = "".join(f"{field} = {json.dumps(value)}\n" for field, value in (MAPPING | more).items())
        (config := tmp_path / f"{name}.toml").write_text(f'[inputs."{topics.name(name)}.public.votes"]\n{mapping}')
        daemons.append(daemon_process(**topics.settings | {"prefix": topics.name(name)}, config=config, partitions=2))

    def await_the_table():
        table = set(map(tuple, database.execute("SELECT project, task, voter, answer FROM votes")))
        assert len(table) > 40
        wait_until(lambda: all(each.settled() and standing(each) == table for each in daemons), timeout=60)

    connectors = [connector(database, topics, "whole"), connector(database, topics, "flat", **FLATTENED)]
    with connect(tmp_path, topics.bootstrap, connectors):
        for daemon in daemons:
            daemon.start()
        await_the_table()
        for end in ("kill", "stop"):
            database.execute(churn.script(100))
            for daemon in daemons:
                getattr(daemon, end)()
            database.execute(churn.script(100))
            for daemon in daemons:
                daemon.start()
            await_the_table()
    assert len({record.partition for record in topics.records("whole.public.votes")}) == 4
    assert topics.records("whole.rejected") == topics.records("flat.rejected") == []
    for daemon in daemons:
        assert daemon.request("/v1/compact", method="POST")[0] == 200
        daemon.stop()
        topics.delete(f"{daemon.settings['prefix'].removeprefix(topics.name(''))}.state")
        daemon.start()
    await_the_table()


ODD_TABLES = """
CREATE TABLE texts (id int PRIMARY KEY, item text, annotator text, label text, seen int);
ALTER TABLE texts ALTER label SET STORAGE EXTERNAL;
CREATE TABLE defaults (id int PRIMARY KEY, item text, annotator text, label text DEFAULT 'yes');
CREATE TABLE fixed (id int PRIMARY KEY, item text, annotator text, label numeric(4, 2));
CREATE TABLE free (id int PRIMARY KEY, item text, annotator text, label numeric);
"""
ODD_CHANGES = """
INSERT INTO texts VALUES (1, 'i', 'a', repeat('x', 3000), 0); UPDATE texts SET seen = 1;
INSERT INTO defaults VALUES (1, 'null', 'a', NULL), (2, 'yes', 'a', 'yes'), (3, 'no', 'a', 'no');
INSERT INTO fixed VALUES (1, 'i', 'a', 4.5); INSERT INTO free VALUES (1, 'i', 'a', -1.25);
TRUNCATE free;
"""


def test_values_that_mislead_are_read_rightly_or_rejected_with_the_setting(database, topics, running, tmp_path):
    """The `stock` connector has Debezium's and Connect's own defaults, and `advised` the manual's."""
    tables = {"table.include.list": None}
    stock = dict.fromkeys(("decimal.handling.mode", "skipped.operations", "value.converter.replace.null.with.default"))
    connectors = [
        connector(database, topics, "stock", **tables | stock),
        connector(database, topics, "advised", **tables),
    ]
    inputs = {
        f"{topics.name(name)}.*": InputMapping(id="id", keeps_nulls=name == "advised") for name in ("stock", "advised")
    }
    database.execute(ODD_TABLES)
    with connect(tmp_path, topics.bootstrap, connectors):
        database.execute(ODD_CHANGES)
        daemon = running(**topics.settings, inputs=inputs, partitions=1, type="categorical").await_ready()
        wait_until(lambda: daemon.status()[:2] == (10, 5), timeout=60)
    labels = {
        (context.split(".", 1)[1].replace(".public", ""), item, label) for context, item, _, label in daemon.table()
    }
    for name in ("stock", "advised"):
        expected = {(f"{name}.texts", "i", "x" * 3000), (f"{name}.defaults", "no", "no")}
        assert expected <= labels
        labels -= expected
    assert {
        (context, item, label if context.endswith("defaults") else float(label)) for context, item, label in labels
    } == {
        *((f"{name}.fixed", "i", 4.5) for name in ("stock", "advised")),
        *((f"{name}.free", "i", -1.25) for name in ("stock", "advised")),
        ("advised.defaults", "yes", "yes"),
    }
    reasons = sorted(json.loads(record.value)["reason"] for record in topics.records("rejected"))
    settings = ["replace.null.with.default"] * 2 + ["REPLICA IDENTITY FULL"] * 2 + ["skipped.operations"]
    assert sorted(setting for setting in set(settings) for reason in reasons if setting in reason) == sorted(settings)
