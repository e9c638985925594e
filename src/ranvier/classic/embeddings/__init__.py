"""word2vec: learning a vector for each word of a corpus, and using the vectors."""

from ranvier.classic.embeddings.model import Word2Vec
from ranvier.classic.embeddings.vectors import UnknownWordError, WordVectors

__all__ = ["UnknownWordError", "Word2Vec", "WordVectors"]
