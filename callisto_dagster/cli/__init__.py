"""The command line: parse arguments, call one service, print. Heavy imports wait until a command runs."""
