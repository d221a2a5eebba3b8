"""Planning a Python project's environment, from what it declares and what its tests import."""
