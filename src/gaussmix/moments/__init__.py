"""The kernel method of moments."""
