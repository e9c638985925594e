"""From a user's own files to a model, its report and its predictions: `tables` and `images`."""
