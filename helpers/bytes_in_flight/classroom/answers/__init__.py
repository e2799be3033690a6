"""Find a student's answers in a notebook whose cells were copied, split, merged, moved or retyped.

`questions` lists what the assignment asks for. `pieces` cuts merged cells apart, and `joining` joins split ones.
`choosing` picks each question's answer, and `rebuilding` puts the answers in a clean copy of the released notebook.
Nothing here gives a mark: the tests do. Where a choice is uncertain, it is recorded as a doubt for the instructor.
"""
