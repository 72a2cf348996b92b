"""Indexes by inner product whose rows have ids, behind one interface."""

import numpy as np


class Ours:
    def __init__(self, index):
        self.index = index
        self.remove, self.save = index.remove, index.save

    @classmethod
    def holding(cls, points):
        from eigenspace import Index

        index = Index("inner_product")
        index.add(points)
        return cls(index)

    @classmethod
    def load(cls, path, mmap=False):
        from eigenspace import load

        return cls(load(path, mmap=mmap))

    def add(self, ids, rows):
        self.index.add(rows, ids)

    def replace(self, ids, rows):
        self.index.add(rows, ids, replace=True)

    def search(self, queries, k, among=None):
        return self.index.search(queries, k, among=among).ids


class Faiss:
    """`IndexIDMap2` over `IndexFlatIP`. A filter is a hash set, or a bitmap of ids below `len`."""

    def __init__(self, index, bitmap=False):
        self.index, self.bitmap = index, bitmap

    @classmethod
    def holding(cls, points, bitmap=False):
        import faiss

        index = faiss.IndexIDMap2(faiss.IndexFlatIP(points.shape[1]))
        # Growing it in two steps leaves spare room, so that no timed `add` copies every row.
        for ids in np.array_split(np.arange(len(points)), [len(points) - 1]):
            index.add_with_ids(points[ids], ids)
        return cls(index, bitmap)

    @classmethod
    def load(cls, path, mmap=False):
        import faiss

        return cls(faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC if mmap else 0))

    def save(self, path):
        import faiss

        faiss.write_index(self.index, str(path))

    def add(self, ids, rows):
        self.index.add_with_ids(rows, ids)

    def remove(self, ids):
        self.index.remove_ids(ids)

    def replace(self, ids, rows):
        self.remove(ids)
        self.add(ids, rows)

    def search(self, queries, k, among=None):
        import faiss

        if among is None:
            return self.index.search(queries, k)[1]
        if self.bitmap:
            allowed = np.zeros(self.index.ntotal, bool)
            allowed[among] = True
            bits = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(bits)
        else:
            selector = faiss.IDSelectorBatch(among)
        return self.index.search(queries, k, params=faiss.SearchParameters(sel=selector))[1]
