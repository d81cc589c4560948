"""The readers, with one module for each kind of source. Each opens its source as a `SourceTable`."""
