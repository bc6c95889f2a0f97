"""Parameter types, tuned defaults and input preparation that several methods share."""
