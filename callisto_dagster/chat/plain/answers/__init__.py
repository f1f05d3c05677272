"""What a question asks for, and the answer to it."""
