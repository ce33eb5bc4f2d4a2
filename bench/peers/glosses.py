"""Writes 20,000 of WordNet's definitions of nouns, from Debian's wordnet-base, into a directory.

glosses.txt has the texts, classes.npy the lexicographer's file of each, and tfidf.npz their TF-IDF.
"""

import sys
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer

out = Path(sys.argv[1])
lines = Path("/usr/share/wordnet/data.noun").read_text().splitlines()
entries = [line for line in lines if not line.startswith(" ")][::4][:20_000]
texts = [entry.partition("|")[2].strip() for entry in entries]
(out / "glosses.txt").write_text("\n".join(texts))
np.save(out / "classes.npy", np.array([int(entry.split()[1]) for entry in entries], np.int64))
weights = TfidfVectorizer(stop_words="english", min_df=3, dtype=np.float32).fit_transform(texts)
scipy.sparse.save_npz(out / "tfidf.npz", weights.sorted_indices())
