"""Label Studio: its JSON export, its flat exports and its webhooks, which all fill in a `Form`."""
