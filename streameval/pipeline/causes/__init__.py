"""The search among features for the rows that account for errors."""
