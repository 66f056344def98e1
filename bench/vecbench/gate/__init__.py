"""`vecbench gate`, `compare` and `export`: did a change cost throughput?"""
