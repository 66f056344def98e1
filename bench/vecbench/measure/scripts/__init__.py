"""Runs a user's training script for a while, and works out where its time goes."""
