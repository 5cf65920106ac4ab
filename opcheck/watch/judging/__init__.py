"""What runs in a judge's process: it turns a program's messages into cases, and those into lines of news."""
