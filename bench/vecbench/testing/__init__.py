"""What users call from their own tests."""
