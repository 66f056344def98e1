"""`vecbench compare`: how two stored runs differ, and the trend over many."""
