"""Each library at its best settings. Calling one imports it, so that imports are never timed."""
