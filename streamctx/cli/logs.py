"""The daemon's log: lines of text or JSON on stderr, with no secret in them."""

import json
import logging
import sys
from datetime import UTC, datetime

from streamctx.cli.terminal import printable
from streamctx.config.service import Settings


class Formatter(logging.Formatter):
    """Writes a record in the form that the settings ask for."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._settings.hide_secrets(record.getMessage()),
        }
        if record.exc_info:
            entry["exception"] = self._settings.hide_secrets(self.formatException(record.exc_info))
        if self._settings.log_format == "json":
            return json.dumps(entry)
        # Further lines are indented, so that a name with a line break in it cannot pass for another record.
        text = "\n".join(filter(None, (entry["message"].rstrip(), entry.get("exception")))).replace("\n", "\n    ")
        return printable(f"{entry['time']} {entry['level']:<7} {text}")


def start_logging(settings: Settings) -> None:
    """Send all logging and warnings to stderr."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Formatter(settings))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("streamctx").setLevel(level)
    # Both clients log here. They log each retry as an error, and kafka-python's debug lines can hold SASL passwords.
    logging.getLogger("kafka").setLevel(logging.INFO if level == logging.DEBUG else logging.CRITICAL)
