"""What keeps a fit from noise and spikes: the data's resolution, and a prior that the evidence chooses."""
