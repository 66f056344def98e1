"""`vecbench profile`: where the step loop spends its time."""
