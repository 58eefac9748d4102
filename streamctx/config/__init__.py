"""Settings: what they are, and how they are read from flags, the environment and a file."""
