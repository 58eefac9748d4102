"""Read what a cell spells: a date, a number, a list of options or probabilities."""
