"""The ways to search a segment. Each is a `jobs.Strategy`.

scan.py    every point, with nothing built, less any that `sentinels.py` rules out
codes/     8-bit codes, flat or in cells
kdtree/    a k-d tree
inverted/  inverted lists, for sparse rows
"""
