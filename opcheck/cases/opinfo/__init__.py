"""Cases from torch's own OpInfo database."""
