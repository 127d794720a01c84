"""Maximum likelihood by EM."""
