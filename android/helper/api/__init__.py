"""The parts of check-api."""
