"""How components are held in arrays, and the covariance families."""
