"""Functions that make a `Race` of an input: what is timed, against whom, and its judge."""
