"""Does a semantic parser compose, and what would make it?"""
