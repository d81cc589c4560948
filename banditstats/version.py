"""The version of the package, in a module that any other may import without a cycle."""

VERSION = "0.1.0"
