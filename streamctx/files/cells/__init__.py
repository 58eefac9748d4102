"""Read what a cell spells: a date, a number, or another value."""
