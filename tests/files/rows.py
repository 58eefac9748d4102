from streamctx.config.model import ModelSettings
from streamctx.core.events import Events
from streamctx.files import reading
from streamctx.files.options import ReadOptions


def rows_of(events):
    """Return (context, item, annotator, label) for each event."""
    return list(zip(*(c.tolist() for c in (events.context, events.item, events.annotator, events.label)), strict=True))


class Read:
    """A file's content, saved and then read."""

    def __init__(self, directory, content, name="labels.csv", settings=None, **options):
        path = directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        file = reading.read(str(path), settings or ModelSettings(), ReadOptions(**options))
        self.events = Events.concat(file.events())
        self.rows = rows_of(self.events)
        self.labels = self.events.label.tolist()
        self.skipped = dict(file.reports[0].skipped)
        self.said = "\n".join(line for report in file.reports for line in report.lines())
        self.summary = "\n".join(report.summary() for report in file.reports)
