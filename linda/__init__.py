"""The Linda server. Nothing here is public: programs use `linda_client`, the commands and the HTTP routes."""

__version__ = "0.2.0"
