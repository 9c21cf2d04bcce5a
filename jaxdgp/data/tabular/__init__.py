"""From a table's columns to roles and features."""
