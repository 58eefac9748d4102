"""How a back end fails. Every message is written for an operator, and holds no secret."""


class StartupError(Exception):
    """The daemon cannot run until someone fixes the cause: a lock, a newer format, a wrong topic."""


class UnavailableError(Exception):
    """A failure that a retry may get past: an outage, a full disk, a rebalance or too much waiting work."""


class RevokedError(Exception):
    """The state must be loaded again, after a rebalance or a compaction that overtook the reader."""
