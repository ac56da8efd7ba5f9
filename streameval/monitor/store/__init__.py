"""A monitor's state in SQLite. The README beside this file describes its format."""
