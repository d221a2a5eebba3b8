"""Running Java tests, with Maven or Gradle."""
