"""Statistics on plain numbers and arrays."""
