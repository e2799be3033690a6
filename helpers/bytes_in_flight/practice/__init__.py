"""The lessons' exercises: what each asks for, the verdict on an answer, and which ones the learner has passed."""
