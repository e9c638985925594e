"""From a graph to a short list of loop nests over planned memory. Nothing here knows an instruction set."""
