"""The estimators: each checks its input once, and then calls a jitted core."""
