"""`recommend`: the values to try, and the search among them."""
