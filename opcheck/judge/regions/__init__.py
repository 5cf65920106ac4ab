"""Where a finding fails: by element, or failing that by its inputs as a whole."""
