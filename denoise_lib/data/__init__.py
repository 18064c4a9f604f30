"""Data sets: their files, their splits, and the batches cut from them."""
