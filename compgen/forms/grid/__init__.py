"""gSCAN (Ruis et al., 2020): its grid world, its commands, and the plans that they mean."""
