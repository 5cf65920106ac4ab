"""Runs inside the user's program, needs only torch, and writes each operator call to a journal."""
