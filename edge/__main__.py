"""`python -m railedge.edge` is the `railedge` command."""

from railedge.edge.cli import main

main()
