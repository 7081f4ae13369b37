"""Questions for which a model writes the scenario and a program, and the interpreter computes the keys."""
