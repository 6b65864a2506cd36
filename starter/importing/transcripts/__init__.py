"""Reading the session files of other runtimes into runs."""
