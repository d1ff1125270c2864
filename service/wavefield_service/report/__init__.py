"""A model drawn on one self-contained page."""
