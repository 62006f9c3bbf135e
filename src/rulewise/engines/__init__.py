"""Sends a query to every block of rows and adds up the answers. No algorithm knows which engine it runs on."""
