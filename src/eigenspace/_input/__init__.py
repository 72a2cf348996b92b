"""Turning any container of rows, labels or weights into what the layers above read."""
