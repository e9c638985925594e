"""PageRank as a Markov chain: solved by power iteration, simulated by a surfer, and examined for why it may fail."""

from ranvier.classic.graphs.chain import Chain
from ranvier.classic.graphs.diagnosis import Diagnosis, diagnose_chain
from ranvier.classic.graphs.edge_list import read_edges
from ranvier.classic.graphs.graph import Graph
from ranvier.classic.graphs.power import ConvergenceError, pagerank
from ranvier.classic.graphs.ranks import Ranks
from ranvier.classic.graphs.surfer import random_surfer

__all__ = [
    "Chain",
    "ConvergenceError",
    "Diagnosis",
    "Graph",
    "Ranks",
    "diagnose_chain",
    "pagerank",
    "random_surfer",
    "read_edges",
]
