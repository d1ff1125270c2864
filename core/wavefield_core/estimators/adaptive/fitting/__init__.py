"""The order of a fit: the family, reweighting around block updates, and freezing."""
