"""Quicker ways to run convolutions. They change no answer beyond rounding."""
