"""The release's number. It has a module of its own, so that no other must import the package's public names."""

__version__ = "0.5.0"
