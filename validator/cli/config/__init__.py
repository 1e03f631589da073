"""From bitcoind's arguments and bitcoin.conf to a node's settings, for both `t4noded` and `t4node run`.

`sources` reads them with Core's syntax and precedence, `honoured` and `unhonoured` sort Core's options, and
`resolve` makes the settings. Nothing here opens a chain or a socket.
"""
