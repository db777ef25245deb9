"""A store whose packs are in a bucket of an S3-compatible service."""
