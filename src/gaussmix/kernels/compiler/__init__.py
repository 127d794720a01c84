"""Everything that touches numba's insides. The version of numba is capped for this folder's sake."""
