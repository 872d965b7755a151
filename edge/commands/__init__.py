"""The commands that run on the car. Heavy imports stay inside them, so that help is quick."""
