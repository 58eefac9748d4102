"""kafka-python: the default client for records, and the only one for groups and topics."""
