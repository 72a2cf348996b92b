"""The file format of saved models, which `docs/saved-models.md` defines.

codec      `Saveable`: a model as a JSON manifest and arrays; the format's versions
pickling   the same state in a pickle
archive    the manifest and arrays as an `.npz` that can be mapped
checksum   CRC-32 of large buffers, on several threads
replace    replacing a file in one step
"""
