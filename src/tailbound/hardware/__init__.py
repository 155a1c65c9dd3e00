"""How work is laid out on a CPU or a GPU. Nothing here knows of reinforcement learning."""
