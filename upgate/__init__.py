"""The engine: reads clusters, judges gates and describes writes. It never imports Django."""
