"""Records, files, the model format and the request specs."""
