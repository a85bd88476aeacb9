"""How the model reaches the engine, and comes back as a Run."""
