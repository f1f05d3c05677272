"""The generated estate that the demo runs on."""
