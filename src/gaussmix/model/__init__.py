"""The mixture distribution, its covariance families and its file."""
