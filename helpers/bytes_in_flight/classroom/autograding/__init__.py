"""Run a notebook in two Python processes: the student's cells in one, and the tests in the other, the judge."""
