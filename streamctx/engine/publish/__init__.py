"""Decide items' statuses, and which posteriors subscribers must be sent."""
