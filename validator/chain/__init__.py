"""The header tree, fork choice, the connect pipeline, reorganisation and replay."""
