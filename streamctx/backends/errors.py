"""How a back end fails. Every message is written for an operator, and holds no secret."""


class StartupError(Exception):
    """The daemon cannot run until someone fixes the cause: a lock, a newer format, a wrong topic."""


class UnavailableError(Exception):
    """Not now, but trying again may work: an outage, a full disk, a takeover or too much waiting work."""


class RevokedError(Exception):
    """The state must be loaded again: the partitions were shared out anew, or a compaction overtook the reader."""
