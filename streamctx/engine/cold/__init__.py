"""Wake, revise and search what is in the cold store."""
