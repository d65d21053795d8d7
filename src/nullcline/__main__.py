"""`python -m nullcline`."""

from nullcline.cli import main

main()
