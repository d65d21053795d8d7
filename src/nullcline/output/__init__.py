"""What leaves the program: text, code and model files."""
