"""What the engine knows, in arrays: names, the label table, parameters, and their snapshot."""
