"""Your own images: ordinary files, `denoise apply` and `denoise fit`. The study imports none of it."""
