"""The ways in which a table can hold labels: a row for each, a column for each rater, and so on."""
