"""Settings, cases, samples and the stored run. It holds data only."""
