"""Tables of plain text cells, which the modules of `formats` render."""
