import json

import pytest


@pytest.fixture
def table(run):
    """Run `aggregate` on a table, whose rows are given between spaces or as a list."""

    def table(rows, *flags, name="a.csv"):
        return run(name, *flags, files={name: "\n".join(rows.split() if isinstance(rows, str) else rows) + "\n"})

    return table


@pytest.fixture
def records(run):
    def records(value, *flags):
        return run("a.json", *flags, files={"a.json": json.dumps(value)})

    return records
