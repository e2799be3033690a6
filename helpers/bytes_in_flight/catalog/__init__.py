"""Plain data: ops, dtypes, cards, launches, findings, and where figures come from."""
