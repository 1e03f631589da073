"""Bitcoin's transactions, blocks and coins as bytes, and whether an input may spend its output.

`verify.verify_input` is the way in. It picks the scripts to run, `interpreter` runs them, and `sighash` and
`curve` check their signatures. `templates` names the shapes of output scripts, and `trace` shows each step.

This package does no I/O and imports nothing else of ours. It knows no chain, network or height: the caller
says which flags apply, and the rules about amounts, locks and blocks are in `validator.consensus`.
"""
