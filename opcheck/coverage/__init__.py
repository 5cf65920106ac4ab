"""Which of a backend's own operators a set of cases reaches."""
