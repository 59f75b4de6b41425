"""Run one from the top of the checkout: python -m benchmarks.NAME --help"""

MISSED = 3
"""The exit code of a benchmark that ran to its end and missed its target. A crash exits 1."""
