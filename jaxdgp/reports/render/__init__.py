"""Pages, tables and figures, whatever they show."""
