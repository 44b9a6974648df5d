"""The counts of a long walk on a Markov chain, drawn at once with the law of stepping. It all needs float64."""
