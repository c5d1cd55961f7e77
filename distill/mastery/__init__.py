"""The Bayes net of learners' mastery. Nothing here imports torch."""
