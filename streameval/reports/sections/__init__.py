"""The typed parts of a report. Each knows its figures, its JSON, its CSV and its text."""
