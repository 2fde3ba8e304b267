"""An interpreter that has the common module_utils loaded, and forks for each call. It runs on Python 3.6 and later."""
