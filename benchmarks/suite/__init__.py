"""Every feature of Wavefield, timed beside its fastest peer."""
