"""Counts and lists, as a sentence has them."""

from collections.abc import Sequence


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    """a, b and c"""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def some(names: Sequence[str], most: int = 12) -> str:
    """a, b and 7 more"""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
