"""The workstation: data sets, the simulator, networks and evaluation."""
