"""Vector lanes, packing and the register tile. It knows no metric and no reduction."""
