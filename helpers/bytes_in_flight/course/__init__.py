"""The lessons' exercises, the judge and the goals of each, and the lessons' editions in other languages."""
