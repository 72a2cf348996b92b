"""What every estimator stands on: protocol, validation, threads, memory and storage."""
