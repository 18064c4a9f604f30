"""Your own images: reading and writing ordinary files, `denoise apply` and `denoise fit`. The study imports none of it."""
