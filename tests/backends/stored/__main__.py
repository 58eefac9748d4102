"""Store what this release writes, when a format has changed: `python -m tests.backends.stored NAME`."""

import json
import os
import shutil
import sys
import tempfile
import time
import uuid
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from streamctx.backends import chunks, sqlite
from streamctx.backends.kafka.backend import KafkaBackend
from streamctx.config.service import Settings
from streamctx.ingest.decode import Decoder
from tests.backends.stored import AFTER_SNAPSHOT, HERE, IN_SNAPSHOT, RECORDS, SETTINGS, SUFFIXES
from tests.support.broker import any_broker
from tests.support.running import Running
from tests.support.topics import Topics


def write(**where: Any) -> None:
    """Leave a snapshot, and a journal that goes past it."""
    daemon = Running(**SETTINGS, **where).await_ready()
    assert daemon.post(IN_SNAPSHOT) == []
    daemon.table()
    daemon.await_settled().stop()
    settings = Settings(**SETTINGS, **where)
    decoder = Decoder(settings)
    decoder.add_messages(AFTER_SNAPSHOT, source="http", received=time.time_ns() // 1000, offset=0)
    backend = KafkaBackend(settings, "") if settings.servers else sqlite.SqliteBackend(Path(settings.data_dir))
    with closing(backend):
        backend.journal.append(list(chunks.encode(decoder.take()[0], backend.journal.partitions, 0)))


def main(name: str) -> None:
    target = HERE / name
    target.mkdir()
    with tempfile.TemporaryDirectory() as directory:
        write(data_dir=directory)
        shutil.copy(Path(directory, sqlite.FILE_NAME), target)
    given = os.environ.get("STREAMCTX_TEST_BOOTSTRAP")
    with nullcontext(given) if given else any_broker() as bootstrap, (target / RECORDS).open("w") as file:
        topics = Topics(bootstrap, f"stored-{uuid.uuid4().hex}")
        write(**topics.settings, partitions=2)
        for suffix in SUFFIXES:
            for record in topics.records(suffix):
                key, value = (None if data is None else data.hex() for data in (record.key, record.value))
                headers = {header: data.hex() for header, data in record.headers}
                print(json.dumps([suffix, record.partition, key, headers, value]), file=file)
        topics.clean_up()


if __name__ == "__main__":
    main(sys.argv[1])
