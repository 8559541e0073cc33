"""Inferring what a file does not declare: its layout, its header, and the types of its columns."""
