"""From files to a method's input and its score."""
