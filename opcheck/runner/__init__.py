"""Workers, the journal and shards: runs cases without letting one take the run down."""
