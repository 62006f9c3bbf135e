"""Times rulewise beside its peers: `python -m benchmarks --help`."""
