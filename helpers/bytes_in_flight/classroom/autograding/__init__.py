"""Run a notebook in two Python processes, so that nothing a student's cell does by accident can change a test.

`student` has the student's cells, and `judge` has the tests and the seed. Both run the read-only cells. `execution`
drives the two from nbgrader's process, and a test reaches the student's answers through a `channel`.
"""
