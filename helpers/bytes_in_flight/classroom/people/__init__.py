"""Work out which student is which, so that no two students are merged and no student's work is split between two ids.

The file names in a download (`uploads`) and the rows of a roster (`rosters`) each describe a `Person`. `matching` finds
that person among the students in the course's `register`, and asks the instructor where it cannot be sure.
"""
