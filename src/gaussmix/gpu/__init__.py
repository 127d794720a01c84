"""The per-row work on a CUDA device. Only this package imports PyTorch and Triton."""
