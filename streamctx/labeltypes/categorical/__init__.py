"""Labels that name one of several classes."""
