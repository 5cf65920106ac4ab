"""`opcheck sweep`: every input of a unary operator, as blocks that go through the ordinary judge."""
