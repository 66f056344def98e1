"""The flags of each command. Each module hands over to its namesake in `vecbench.commands`."""
