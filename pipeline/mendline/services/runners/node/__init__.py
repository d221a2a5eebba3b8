"""Running JavaScript and TypeScript tests, with Jest, Vitest, Mocha or Node's own runner."""
