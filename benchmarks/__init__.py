"""Speed, measured as ratios within one run. `make bench` runs them; docs/performance.md holds the current figures."""
