"""CVT-HDMR: anchors, nodes, the expansion and the plans that grow it."""
