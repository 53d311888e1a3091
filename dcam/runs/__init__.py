"""What one command does from start to end, and the folder that it leaves."""
