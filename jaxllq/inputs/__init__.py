"""From what users pass to checked arrays of a few static shapes."""
