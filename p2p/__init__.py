"""Bitcoin's peer-to-peer protocol: messages, transports, peers and block download. No rules."""
