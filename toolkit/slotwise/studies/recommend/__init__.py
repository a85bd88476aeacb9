"""`recommend`: the search among the levers, and what a pick does besides its gain."""
