"""Times as the journal keeps them, in microseconds since 1970."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

NO_TIME = -(2**63)
"""Stands for a missing `time`, and ranks below every version."""


def microseconds(moment: datetime) -> int:
    """Return microseconds since 1970. A time with no zone is in UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


EARLIEST, LATEST = microseconds(datetime.min.replace(tzinfo=UTC)), microseconds(datetime.max.replace(tzinfo=UTC))


def iso_time(micros: int) -> str:
    """Spell microseconds since 1970 in ISO 8601, which unlike a number cannot be taken for another unit."""
    return (_EPOCH + max(min(micros, LATEST), EARLIEST) * _MICROSECOND).isoformat()
