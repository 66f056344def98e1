"""What a run stores, and the figures that derive from it. Data only."""
