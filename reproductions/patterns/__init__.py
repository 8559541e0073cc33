"""Ha and Moon (2015), and the benchmarks of time-series patterns."""
