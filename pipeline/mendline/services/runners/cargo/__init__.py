"""Running Rust tests, with Cargo."""
