"""What every layer uses: events, messages, columns, limits, time and the names of the label types."""
