"""The elementwise operators in mpmath, for where float64 is itself wrong."""
