"""Where the journal, the snapshots and the output live: Kafka or SQLite, behind the same small protocols."""
