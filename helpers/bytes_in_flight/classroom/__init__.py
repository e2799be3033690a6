"""What a course adds to nbgrader. A course's nbgrader_config.py calls `config.configure`, which plugs in the rest.

An assignment goes through these parts, in this order:

seeded      `bif classroom` writes the instructor's notebooks, with constants and bugs chosen by the course's seed
starters    `nbgrader generate_assignment` turns each solution into a starter
lms, people `bif collect` places a Canvas or Moodle download in submitted/, under the right students
submissions `nbgrader autograde` finds the student's `answers`, and puts them in a clean copy of the released notebook,
autograding runs that notebook in a `sandbox`,
marks       and writes the scores to the gradebook
feedback    `nbgrader generate_feedback` writes a page for each student, without the hidden tests
export, lms `nbgrader export` and `bif export` write the marks as CSV
"""
