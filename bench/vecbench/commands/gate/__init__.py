"""`vecbench gate`: measure the working tree beside a base, and fail if it is slower."""
