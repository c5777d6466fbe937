"""Reading client scripts: immutability, guards, causality and findings. Never runs what it reads."""
