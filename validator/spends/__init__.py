"""Single transactions with the outputs that they spend: read from text or found in the chain, and judged."""
