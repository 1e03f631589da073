"""A running node: it joins the chain to its peers, and in `assembly` adds the pool, mining and indexes.

`rpc` and `web` answer clients. No rule of consensus or policy is decided here, and no argument is parsed.
"""
