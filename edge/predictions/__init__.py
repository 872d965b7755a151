"""A segment's passes, in time order, to lives, smoothed values and forecasts."""
