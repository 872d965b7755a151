"""The workstation's commands. Heavy imports wait until one runs."""
