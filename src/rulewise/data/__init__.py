"""Reads tables, decides what each column is, finds cuts and encodes cells. Nothing later sees a frame."""
