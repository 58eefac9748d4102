"""Live, trustworthy answers from a stream of crowd labels."""

__version__ = "0.1.0"
