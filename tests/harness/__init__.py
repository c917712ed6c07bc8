"""What the tests that drive the binary share. The fixtures are in tests/conftest.py."""
