"""Starts a warm interpreter. The arguments are the program that was started, and a payload."""

from muster_warm.server import main

main()
