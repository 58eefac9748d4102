"""Whether intervals cover, and statuses mean what they say."""
