"""What pages call the stages of `Chain.seconds_by_stage`."""

STAGE_NAMES = {
    "script_verify": "Scripts and amounts",
    "block_parse_validate": "Parse, block rules",
    "utxo_load": "Load coins",
    "utxo_apply": "Add coins",
    "commit": "Commit to disk",
}
