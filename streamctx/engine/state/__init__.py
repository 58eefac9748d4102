"""Save, restore, evict, erase and measure an engine's state, and exchange it with other instances."""
