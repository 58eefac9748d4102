"""The Kafka back end, through kafka-python. It uses no transactions: everything it writes may safely repeat."""
