"""confluent-kafka, as the client for records."""
