"""Who has mastered the topic: a Bayes net with one hidden parent and a binary child per exercise."""
