"""Records where the step loop spends its time, with py-spy."""
