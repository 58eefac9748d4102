"""What an audit says of all items: rates, and differences. An audit is gold for items that were drawn at random."""
