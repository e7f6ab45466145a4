"""From a reply to a commit: the one fetch-and-prove path, and its worker processes."""
