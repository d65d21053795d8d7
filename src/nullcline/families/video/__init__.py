"""Models of video, in the latents of an autoencoder."""
