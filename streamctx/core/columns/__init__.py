"""Arrays, and growable tables, lists, indexes and queues that are read and written many rows at a time."""
