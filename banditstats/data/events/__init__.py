"""The event join: from assignments and events to a table with one row for each unit."""
