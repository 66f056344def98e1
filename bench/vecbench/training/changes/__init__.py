"""The changes that `tune` can make to a script. Each is data, from which both its trial and its diff are made."""
