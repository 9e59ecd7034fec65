"""Tables, plots, ParaView files and the report."""
