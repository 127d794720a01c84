"""A mixture in words and tables."""
