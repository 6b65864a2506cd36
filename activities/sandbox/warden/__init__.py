"""The warden: one process beside each live sandbox, which is its only way out and holds it to its limits.

It outlives the worker as commands do, so a worker's death cuts no download and lifts no limit.
"""
