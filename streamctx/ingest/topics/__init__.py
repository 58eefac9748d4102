"""Reading the records of input topics: framing, envelopes and the mapping of fields."""
