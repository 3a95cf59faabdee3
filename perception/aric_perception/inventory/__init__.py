"""Keeps track of the objects on a table from one capture to the next, and merges what each shows of them."""
