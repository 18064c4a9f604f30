"""Runs: training, resuming, scoring, and the records that let a run be done only once."""
