"""The pages: plain HTML and forms, with no script."""
