"""The ConnectRPC lineage service. `lineage_pb` and `lineage_connect` are generated from `lineage.proto`."""
