"""Schedules the functions of Python SDKs, in interpreters that know nothing of xsched.

platform.py runs here, and puts the other files into the store of shims. In the program, imports.c
sees a described module arrive, wrappers.py replaces its functions, and calls.c makes each call.
"""
