"""Transaction relay, as three parts of the engine.

`Intake` fetches what peers announce and offers it to the pool, `Outlet` announces and serves what the pool
holds, and `FeeFilters` tells peers what is too cheap to announce. They hold no policy: whether a transaction
is acceptable is for the pool to say, which they see through `pool.Pool`. Transaction reconciliation and bloom
filters are left out, as they are in Core by default.
"""
