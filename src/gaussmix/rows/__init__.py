"""Sources of rows. Nothing here knows any statistics."""
