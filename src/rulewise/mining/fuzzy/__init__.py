"""FARC-HD's search and tuning."""
