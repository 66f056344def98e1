"""`vecbench explain`: what share of real training a vector env can speed up."""
