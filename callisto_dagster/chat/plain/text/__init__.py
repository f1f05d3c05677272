"""From a message to its terms: words with their senses, names, numbers and times."""
