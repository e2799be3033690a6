"""Know which student is which, so that two never become one and one never becomes two.

A download's file names and a roster's rows each describe a `Person`. `matching` finds that person among the students
in the course's `register`, and asks the instructor where it cannot be sure.
"""
