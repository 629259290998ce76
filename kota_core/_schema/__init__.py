"""JSON Schema from type annotations, and typed values from JSON."""
