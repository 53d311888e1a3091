"""The built-in backbones. Each is a `Backbone` in its family's file."""
