"""`vecbench run`: measure the cases of a suite, and say which backend is fastest."""
