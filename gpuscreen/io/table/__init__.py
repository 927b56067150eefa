"""Work out the layout of a text table, cut it into cells and make a Matrix of them."""
