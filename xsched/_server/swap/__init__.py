"""Decides whose memory leaves a device when another process needs the room. See docs/swap.md.

records.py   what the server knows of one account's memory
victims.py   who gives way to whom, as a function of that and the time
rooms.py     the requests, the orders, and the timer that joins them
"""
