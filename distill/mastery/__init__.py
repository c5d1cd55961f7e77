"""Who has mastered what: a Bayes net for each topic, and knowledge tracing for each skill."""
