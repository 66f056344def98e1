"""`vecbench tune`: a search for the best case within a time budget."""
