"""From rows to sufficient statistics."""
