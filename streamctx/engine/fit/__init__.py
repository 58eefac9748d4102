"""Apply events to the label table, and keep each label type's model fitted to it."""
