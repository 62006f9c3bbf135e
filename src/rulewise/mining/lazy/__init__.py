"""Mining on demand for each row, with caches that share the work."""
