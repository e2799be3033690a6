"""Turn results into text, HTML, JSON and figures. Nothing here measures or judges."""
