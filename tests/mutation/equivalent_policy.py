"""Mutants of relay policy that no test can kill, by function, each with the reason."""

POLICY = {
    "validator/policy/replacement.py _gaps": {
        "shifted to rest[-1][1] <= weight": "the two chunks that meet at a corner have one height there",
    },
}
