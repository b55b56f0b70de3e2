"""CSL (Qiu et al., 2022): induce a grammar of (input, target) pairs, weight it, sample from it."""
