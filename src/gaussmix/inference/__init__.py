"""Uncertainty about a fit."""
