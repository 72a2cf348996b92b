"""Times eigenspace beside its peers: `python -m benchmarks --help`."""
