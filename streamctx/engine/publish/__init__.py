"""Make posteriors, answer queries for them, and hand out those that subscribers must be sent."""
