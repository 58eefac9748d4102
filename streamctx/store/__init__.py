"""Which event wins, the tables that hold the winners, and their stored formats. A label's value is opaque here."""
