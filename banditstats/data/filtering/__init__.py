"""The option `where`: its syntax, its SQL on each table, and what it leaves out of each arm."""
