"""The EM loop, its M-steps, and the choice of its prior."""
