"""The placed level of the API."""
