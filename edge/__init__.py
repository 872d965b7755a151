"""All that runs on the car."""
