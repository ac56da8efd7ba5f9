"""Columns that are watched without being segments."""
