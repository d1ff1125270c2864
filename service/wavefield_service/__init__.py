"""The HTTP routes, codecs, reports and command line."""
