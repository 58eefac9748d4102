"""The errors of queries."""


class QueryError(ValueError):
    """A query cannot be answered as it stands. The message says why, to whoever asked."""
