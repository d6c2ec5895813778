"""Jobs: what somebody started, however many processes that is.

ancestry.py and enclosures.py read a process's surroundings, origins.py tells from those which jobs
it is in, registry.py keeps the jobs, and standing.py works out what a process gets in them.
"""
