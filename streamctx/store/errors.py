"""What can be wrong with stored state."""


class DamagedSnapshotError(ValueError):
    """Stored state is cut short or altered."""


class NewerFormatError(ValueError):
    """Stored state was written by a later release."""


class ColdStoreError(Exception):
    """The cold store cannot be written, as when its disk is full. It is as it was."""


class DamagedColdStoreError(Exception):
    """A bundle is missing from the cold store, or altered."""
