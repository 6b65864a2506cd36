"""The program inside a sandbox's network namespace, which has no way out but this program's socket to the warden.

It decides nothing and holds no secret. It runs on the standard library alone, and imports nothing above this folder.
"""
