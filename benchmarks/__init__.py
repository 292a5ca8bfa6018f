"""Measure Dragoman beside Eole on one machine. docs/benchmarks.md gives the method."""
