"""Work on what is already stored: verify, heal, mend, index, export, prune and restore."""
