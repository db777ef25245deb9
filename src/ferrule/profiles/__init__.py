"""Merging, comparing and summarising instrumentation profiles, and ordering functions by them."""
