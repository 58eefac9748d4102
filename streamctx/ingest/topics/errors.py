"""How the Schema Registry fails, where no record is to blame. The messages hold no secret."""


class RegistrySetupError(Exception):
    """The registry cannot be used with these settings, or with what is installed."""


class RegistryUnavailableError(Exception):
    """The registry did not answer about a schema, so its records must wait."""
