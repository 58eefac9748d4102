"""Keep each item's status, whether it is frozen, and whether it is due to be published."""
