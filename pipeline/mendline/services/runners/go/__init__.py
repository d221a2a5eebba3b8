"""Running Go tests."""
