"""Mutants of relay policy that no test can kill, by function, each with the reason."""

POLICY = {
    "validator/policy/replacement.py _gaps": {
        "shifted to rest[-1][1] <= weight": "at a corner of `other`, the chunks on both sides have one height",
    },
}
