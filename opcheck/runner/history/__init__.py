"""Whether a finding needs the calls that came before it, and which."""
