"""Training losses. Each takes (B, C, H, W) images in about [0, 1] and returns a scalar to minimise."""
