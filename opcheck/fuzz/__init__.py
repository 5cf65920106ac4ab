"""`opcheck fuzz`: cases drawn at random from the specs, for a time, with each finding shrunk and saved."""
