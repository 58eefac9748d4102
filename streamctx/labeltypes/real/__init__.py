"""Labels that are numbers: scalars and vectors."""
