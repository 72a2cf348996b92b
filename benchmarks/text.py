"""The definitions of WordNet (Princeton University), as text and as sentence embeddings."""

import os
from pathlib import Path

import numpy as np

from .cache import on_disk

# Where Debian's wordnet-base puts its files.
WORDNET = "/usr/share/wordnet"
MINILM = "Xenova/all-MiniLM-L6-v2"


def definitions():
    """Each gloss up to its first quoted example, shuffled."""
    folder = Path(os.environ.get("EIGENSPACE_WORDNET", WORDNET))
    glosses = [
        line.partition("|")[2].partition('"')[0].strip(" ;")
        for part in ("noun", "verb", "adj", "adv")
        for line in (folder / f"data.{part}").read_text().splitlines()
        if not line.startswith(" ")  # the licence
    ]
    return [glosses[i] for i in np.random.default_rng(0).permutation(len(glosses))]


@on_disk
def embeddings(model):
    """The mean token vector of each definition, at unit length."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    tokens = [encoding.ids for encoding in tokenizer.encode_batch(definitions())]
    network = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"))
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(tokens), network.get_outputs()[0].shape[-1]), np.float32)
    for length in np.unique(lengths):  # texts of one length need no padding
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, -(-len(alike) * length // 1024)):
            ids = np.array([tokens[i] for i in batch], np.int64)
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[batch] = network.run(None, feed)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@on_disk
def flattened(model):
    """The embeddings, changed to stand in for models whose vectors all point much the same way.

    Each variance along the principal axes becomes its square root. A common vector is then added,
    so that two unrelated texts have a cosine near 0.75, and rows return to unit length.
    """
    X = embeddings(model)
    X -= X.mean(axis=0)
    variances, axes = np.linalg.eigh((X.T @ X).astype(np.float64))
    gains = np.maximum(variances, 1e-6 * variances[-1]) ** -0.25  # null axes stay null
    X = X @ ((axes * gains) @ axes.T).astype(np.float32)
    X /= np.sqrt(np.mean(np.einsum("nd,nd->n", X, X)))
    common = np.random.default_rng(0).standard_normal(X.shape[1], np.float32)
    X += common * (3**0.5 / np.linalg.norm(common))
    return X / np.linalg.norm(X, axis=1, keepdims=True)


@on_disk
def tfidf():
    """The definitions through scikit-learn's `TfidfVectorizer`, as float32 CSR."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(dtype=np.float32).fit_transform(definitions()).sorted_indices()
