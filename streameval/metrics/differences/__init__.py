"""How far one model's metric is from another's, and how sure that is."""
