"""The chain: which blocks are known, which of them are valid, and the coins that the best of those leave.

`chain.py` joins the parts. The connector takes each block from arrival to the tip, the committer makes that
durable, and everyone else reads the view and hears events. The rules are in `validator.consensus` and the
file formats in `storage`. Nothing here knows of peers, an event loop or relay policy.
"""
