"""`python -m dcam`."""

from dcam.commands.dispatcher import main

main()
