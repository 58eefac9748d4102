"""The Python interface: an aggregator to embed, Crowd-Kit's data frames, and a client of the daemon."""
