"""Models for gSCAN, which read its grid as a grid."""
