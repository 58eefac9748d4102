"""Which event wins. A label's value is opaque here."""
