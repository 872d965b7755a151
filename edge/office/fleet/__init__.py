"""The office: several cars' logs as one."""
