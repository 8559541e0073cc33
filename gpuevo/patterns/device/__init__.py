"""A panel on the device, and the evaluation of patterns there."""
