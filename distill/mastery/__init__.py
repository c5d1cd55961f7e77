"""Who has mastered what: a Bayes net for each topic, and knowledge tracing for each skill.

"The post" is the blog post that the net comes from, which docs/mastery.md cites.
"""
