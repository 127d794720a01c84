"""From whatever a user passes to blocks of rows. Nothing here knows any statistics."""
