"""Models of wide tables and of video, in the latents of an autoencoder."""
