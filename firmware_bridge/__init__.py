"""Bytes and files to numbered blocks of samples."""
