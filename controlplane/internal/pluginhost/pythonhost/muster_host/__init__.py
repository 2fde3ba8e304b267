"""The Python half of the host of Python plugins. It uses the Ansible that the user has installed."""
