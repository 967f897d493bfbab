"""A course on disk: its settings, rubrics, solutions and starters."""
