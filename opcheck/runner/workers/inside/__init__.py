"""What runs inside a worker: the judge, a backend, and the messages between them."""
